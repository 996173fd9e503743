"""One picture gives one set of numbers, however it is stored or passed."""

import json
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture
from scae_nb.data.annotations import Masked, read_sprites
from scae_nb.data.examples import small_digits

GREY = np.random.default_rng(0).integers(236, size=(40, 60), dtype=np.uint8)
PIXELS = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)


def read(image, path, like=None, **options):
    image.save(path, **options)
    return sn.read_images(path, like)[0]


@pytest.fixture(scope="module")
def digits():
    learn = sn.learner(small_digits()[:600], "z2cnn", seed=0, dropout=0)
    with learn.no_bar(), learn.no_logging():
        learn.fit_one_cycle(3)
    images = torch.stack([image for image, _ in small_digits()[600:700]])
    return learn.model, images, [label for _, label in small_digits()[600:700]]


@pytest.mark.parametrize("suffix", ["pnm", "jfif", "avif", "tga"])
def test_whatever_pillow_reads(tmp_path, suffix):
    Image.new("RGB", (16, 16), (200, 40, 40)).save(tmp_path / f"a.{suffix}")
    assert_close(sn.read_images(tmp_path)[0][:, 8, 8], torch.tensor([200, 40, 40]) / 255, atol=0.03, rtol=0)


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_each_page_is_an_image(tmp_path, suffix):
    first, *others = (Image.new("L", (5, 4), 30 * page) for page in range(8))
    first.save(tmp_path / f"stack.{suffix}", save_all=True, append_images=others)
    images = sn.read_images(tmp_path)
    assert [round(255 * float(images[page].max())) for page in (7, 2, 0, 3)] == [210, 60, 0, 90]
    assert len(images) == 8 and images.origin(3)["index"] == 3


DEPTHS = [("u2", 1, "tif"), ("u2", 16, "tif"), ("u2", 16, "png"), ("i4", 16, "tif"), ("f4", 16, "tif")]
DEPTHS += [("u2", 4, "tif"), ("u2", 64, "tif"), ("u2", 257, "png")]


@pytest.mark.parametrize(("kind", "gain", "suffix"), DEPTHS)
def test_deep_images_give_the_parts_of_their_eight_bit_twins(tmp_path, kind, gain, suffix):
    model, grey = sn.pretrained(), np.asarray(as_picture(sn.shapes(1, "mono", objects=(3, 3))[0]).convert("L"))
    expected = read(Image.fromarray(grey), tmp_path / "plain.png", model)
    deep = (gain * grey.astype(int)).astype(kind)
    for like in (None, model):
        image = read(Image.fromarray(deep), tmp_path / f"deep.{suffix}", like)
        assert_close(image[0], expected[0], atol=0.005, rtol=0)
    assert model.parse(image[None], refine=0).foreground.sum() == model.parse(expected[None], refine=0).foreground.sum()


def test_a_dark_frame_stays_dark_in_its_folder_and_alone(tmp_path):
    (tmp_path / "frames").mkdir()
    for name, gain in {"bright": 16, "dark": 1}.items():
        Image.fromarray(gain * GREY.astype(np.uint16)).save(tmp_path / f"frames/{name}.tif")
    learn = sn.learner(tmp_path / "frames", proposals="regions")
    sn.save(learn, tmp_path / "run")
    for dark in (learn.train_images[1], sn.read_images(tmp_path / "frames/dark.tif", sn.load(tmp_path / "run"))[0]):
        assert_close(dark[0], torch.tensor(GREY) / 4095)


def test_whole_numbers_in_any_range_or_a_refusal(digits):
    model, images, labels = digits

    def accuracy(array):
        return sn.evaluate(model, list(zip(array, labels)))["accuracy"]

    right = accuracy(images)
    assert right > 0.8 and accuracy((255 * images).round().numpy().astype(np.uint16)) == pytest.approx(right, abs=0.02)
    assert accuracy((images > 0.5).byte()) == accuracy((images > 0.5).float()) > 0.5
    with pytest.raises(ValueError, match="reach only 16"):
        accuracy((16 * images).byte())


@pytest.mark.parametrize("spoil", [lambda x: 255 * x, lambda x: 2 * x - 1, lambda x: x / x])
def test_a_classifier_refuses_floats_out_of_range(digits, spoil):
    with pytest.raises(ValueError, match=r"pixels in \[0, 1\]"):
        digits[0].predict(spoil(digits[1]))


def test_a_negative_gets_a_warning(digits, scae, recwarn):
    model, images, _ = digits
    sn.save(model, "run")
    sn.load("run").predict(images)
    assert not recwarn
    with pytest.warns(UserWarning, match="Try it inverted"):
        sn.load("run").predict(1 - images)
    np.save("two.npy", torch.stack([images[0], 1 - images[0]]))
    _, out, said = scae("predict run two.npy")
    assert ["warning" in json.loads(line) for line in out.splitlines()] == [False, True] and "1 of these" in said
    as_picture(1 - sn.shapes(1)[0]).save("light.png")
    assert "lighter" in scae(f"predict {sn.models.saving.PRETRAINED} light.png --refine 0")[1]


def test_a_turned_tiff_by_name_and_as_a_pillow_image(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = read(Image.fromarray(GREY), tmp_path / "a.tif", exif=exif)
    for each in (image, sn.read_images([Image.open(tmp_path / "a.tif")])[0]):
        assert_close(each[0], torch.tensor(GREY).rot90(-1) / 255)


def test_white_is_zero_with_sixteen_bits(tmp_path):
    path = tmp_path / "a.tif"
    Image.fromarray(65535 - 257 * GREY.astype(np.uint16)).save(path)
    tag = struct.pack("<HHI", 262, 3, 1)
    path.write_bytes(path.read_bytes().replace(tag + b"\1\0", tag + b"\0\0"))
    assert_close(sn.read_images(path)[0][0], torch.tensor(GREY) / 255)


def test_a_sixteen_bit_sprite_and_a_big_endian_array(tmp_path):
    pixels = np.pad(np.full((3, 4), 30_000, np.uint16), 2, constant_values=60_000)
    Image.fromarray(pixels).save(tmp_path / "bar.png")
    assert read_sprites(tmp_path / "bar.png")[0][0].sum() == 12
    for kind, gain in ((">u2", 257), (">f4", 1 / 255)):
        np.save(tmp_path / "a.npy", (gain * GREY[None].astype(int)).astype(kind))
        assert_close(sn.read_images(tmp_path / "a.npy")[0][0], torch.tensor(GREY) / 255)


def test_a_mistyped_tag_beside_the_orientation(tmp_path):
    entries = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72\0\0")  # text
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    assert read(Image.fromarray(GREY), tmp_path / "a.jpg", exif=exif).shape == (1, 60, 40)


@pytest.mark.parametrize("color", [None, "mono", "categorical"])
@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "jpg"), ("P", "png"), ("LA", "png"), ("YCbCr", "tif")])
def test_a_pillow_image_is_its_file(tmp_path, mode, suffix, color):
    picture, exif = Image.fromarray(PIXELS).convert(mode), Image.Exif()
    exif[0x0112] = 8 if suffix == "jpg" else 1
    if mode == "LA":
        picture.putalpha(Image.fromarray(GREY[:6, :10]))
    options = {"transparency": picture.getpixel((0, 0))} if mode == "P" else {"compression": "tiff_lzw"}
    picture.save(path := tmp_path / f"a.{suffix}", exif=exif, **options)
    from_file, from_image = (sn.read_images(each, color=color) for each in (path, [Image.open(path)]))
    assert torch.equal(from_file[0], from_image[0]) and from_file.fingerprints() == from_image.fingerprints()


@pytest.mark.parametrize("greys", [(128, 128), (0, 120), (135, 255)])
def test_grey_sprites_on_a_clear_ground(tmp_path, greys):
    instances = sn.shapes(1, objects=(2, 2), overlap=0, scales=(0.9, 1)).instances(0).numpy()
    pixels = np.dstack([np.take(greys, instances)] * 3 + [255 * (instances >= 0)]).astype(np.uint8)
    model = sn.pretrained()
    assert model.parse(read(Image.fromarray(pixels), tmp_path / "a.png")[None]).foreground.sum() == 2


def test_one_rgb_array_is_one_image_to_any_model():
    for color in ("mono", "rgb"):
        assert len(sn.read_images(np.zeros((32, 32, 3), np.uint8), sn.build("scae", color=color))) == 1
    with pytest.raises(ValueError, match="one RGB image or several grey"):
        sn.read_images(torch.rand(3, 32, 32), sn.build("z2cnn"))
    assert len(sn.read_images(torch.rand(3, 32, 32), color="mono")) == 3


def test_palette_and_binary_masks(tmp_path):
    images, labels = sn.read_images(torch.rand(1, 1, 3, 5)), np.array([[1, 1, 0, 2, 2]] * 3, np.uint8)
    paletted = Image.fromarray(np.array([2, 0, 1], np.uint8)[labels], "P")
    paletted.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 0])
    for mask in (paletted, Image.fromarray(labels > 0), 255 * (labels > 0)):
        assert Masked(images, [mask]).instances(0)[0].tolist() == [0, 0, -1, 1, 1]


def test_an_array_of_masks_for_files_in_doubtful_order(tmp_path):
    for index in range(12):
        Image.new("L", (4, 3)).save(tmp_path / f"{index}.png")
    with pytest.raises(ValueError, match=r"10.png before .*2.png or after"):
        sn.evaluate(sn.build("scae"), tmp_path, masks=np.zeros((12, 3, 4)))


def test_byte_string_labels(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.zeros((2, 4, 5)), labels=[b"cat", "é".encode()])
    assert sn.read_images(tmp_path / "a.npz").classes() == ["cat", "é"]


@pytest.mark.parametrize("proposals", ["regions", "detector"])
@pytest.mark.parametrize(("read_at", "asked", "expected"), [(128, 40, 40), (40, None, 40), (40, 64, 64)])
def test_a_model_records_the_size_that_it_trains_at(read_at, asked, expected, proposals):
    scenes = sn.shapes(12, sides=(80, 80))
    settings = {"proposals": proposals} | ({"max_side": asked} if asked else {})
    for source in (list(scenes), scenes):
        learn = sn.learner(sn.read_images(source, max_side=read_at), **settings)
        assert learn.model.config.max_side == learn.train_images[0].shape[-1] == expected
