"""Files and arrays as people really save them."""

import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.records import records
from scae_nb.data import files

PIXELS = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)
EXPECTED = torch.tensor(PIXELS).permute(2, 0, 1) / 255
TASK = {"train": [{"input": [[1, 2, 3]], "output": [[4], [5]]}], "test": [{"input": [[9]]}]}


def read(image, path, **options):
    image.save(path, **options)
    return sn.read_images(path)


@pytest.mark.parametrize(("suffix", "kind"), [("png", "<u2"), ("tif", "<u2"), ("tif", ">u2"), ("pgm", "<u2")])
def test_sixteen_bits(tmp_path, suffix, kind):
    images = read(Image.fromarray(np.array([[0, 1000, 65535]], kind)), tmp_path / f"deep.{suffix}")
    assert_close(images[0], torch.tensor([[[0, 1000 / 65535, 1]]]))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_of_a_large_photo(tmp_path, suffix):
    upright, exif = Image.new("RGB", (600, 1200)), Image.Exif()
    upright.paste("white", (0, 0, 600, 600))
    exif[0x0112] = 6
    images = read(upright.rotate(90, expand=True), tmp_path / f"turned.{suffix}", exif=exif)
    assert images[0].shape == (3, 128, 64) and images.factor(0) == (9.375, 9.375)
    assert images[0][:, :60].min() > 0.9 and images[0][:, 68:].max() < 0.1


def test_cmyk(tmp_path):
    images = read(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), tmp_path / "red.jpg")
    assert_close(images[0][:, 4, 4], torch.tensor([1.0, 0, 0]), atol=0.02, rtol=0)


def test_hidden_colours_change_nothing(tmp_path):
    clear = read(Image.fromarray(np.dstack([PIXELS, np.zeros((6, 10), np.uint8)])), tmp_path / "clear.png")
    assert_close(clear[0], torch.full((3, 6, 10), 128 / 255))


def test_a_mixed_folder_with_strays(tmp_path):
    (tmp_path / "sub").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "sub/é <b>.PNG")
    Image.new("L", (5, 4), 51).save(tmp_path / "a grey.png")
    for stray in (".DS_Store", "Thumbs.db", "notes.txt", "._a grey.png", "labels.json"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "sub/up").symlink_to(tmp_path)
    grey, color = sn.read_images(tmp_path)
    assert_close(grey, torch.full((3, 4, 5), 0.2))
    assert_close(color, EXPECTED)


def test_a_model_keeps_its_palette(tmp_path):
    for name, color in {"first/a": "red", "first/b": "blue", "second/a": "red", "third/a": "green"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (170, 3), color).quantize().save(tmp_path / f"{name}.png")
    sn.save(sn.learner(tmp_path / "first", color="categorical").model, tmp_path / "run")
    model = sn.load(tmp_path / "run")
    assert torch.equal(sn.read_images(tmp_path / "second", like=model)[0], torch.ones(3, 170, dtype=torch.int64))
    with pytest.raises(ValueError, match=r"a.png: row 0, column 0 holds \[0, 128, 0\], outside the palette"):
        sn.read_images(tmp_path / "third", like=model)[0]


def test_a_truncated_image(tmp_path):
    path = tmp_path / "cut.png"
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[:120])
    with pytest.raises(ValueError, match="cut.png"):
        sn.read_images(path)[0]


@pytest.mark.parametrize("array", [PIXELS, PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS.astype(np.uint16) * 257])
def test_arrays_in_any_form(tmp_path, array):
    np.save(tmp_path / "a.npy", array[None])
    np.savez(tmp_path / "a.npz", array[None])
    for source in (array[None], [array], tmp_path / "a.npy", tmp_path / "a.npz"):
        assert_close(sn.read_images(source)[0], EXPECTED)


def test_a_labelled_dataset_and_pillow_images():
    labelled = torch.utils.data.TensorDataset(EXPECTED[None], torch.tensor([7]))
    for source in (labelled, [Image.fromarray(PIXELS)], [(Image.fromarray(PIXELS), 7)]):
        assert_close(sn.read_images(source)[0], EXPECTED)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PIXELS, "one RGB image or several grey"),
        (np.zeros((2, 3, 5, 3)), "which axis"),
        (np.zeros((2, 5, 6, 7)), "which axis"),
        (np.full((2, 5, 6), 200), "classes or brightness"),
        (np.full((2, 5, 6), np.nan), "from 0 to 1"),
        (np.full((2, 5, 6), -1), "outside the palette"),
        (np.zeros((1, 600, 6), int), "512 pixels"),
        (np.zeros(4), r"expected \[N, H, W\]"),
        ([], "no images"),
        (7, "Expected a path"),
    ],
)
def test_ambiguous_and_bad_arrays(source, message):
    with pytest.raises(ValueError, match=message):
        sn.read_images(source)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [TASK, [TASK], {"007bbfb7": TASK}, [[[1, 2, 3]], [[4], [5]], [[9]]]])
def test_arc_files(tmp_path, encoding, content):
    (tmp_path / "task.json").write_text(json.dumps(content, indent=2), encoding, newline="\r\n")
    assert [grid.tolist() for grid in sn.read_images(tmp_path)] == [[[1, 2, 3]], [[4], [5]], [[9]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1, 2], [3]]", "row 1 of the grid"),
        ("[[1, 10]]", "row 0, column 1"),
        ("[[1.5]]", "1.5"),
        ("{}", "no grid"),
        ("[[1,", "line 1"),
    ],
)
def test_bad_arc_files(tmp_path, text, message):
    (tmp_path / "task.json").write_text(text)
    with pytest.raises(ValueError, match=f"task.json: .*{message}"):
        sn.read_images(tmp_path)


def test_a_folders_own_split_is_kept(tmp_path):
    for name in ("train/cat/a", "train/dog/b", "test/cat/c"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.fromarray(PIXELS).save(tmp_path / f"{name}.png")
    learn = sn.learner(tmp_path)
    assert learn.dls.train.n == 2 and learn.test_images.origin(0)["file"].endswith("c.png")


def test_an_empty_folder_and_a_missing_path(tmp_path):
    with pytest.raises(ValueError, match="holds no images"):
        sn.read_images(tmp_path)
    with pytest.raises(ValueError, match="no file or folder"):
        sn.read_images(tmp_path / "gone")


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_poses_in_a_twelve_megapixel_photo(tmp_path, suffix):
    photo = Image.new("RGB", (4000, 3000))
    photo.paste("red", (2800, 600, 3400, 1200))
    images = read(photo, tmp_path / f"photo.{suffix}")
    (record,) = records(sn.build("scae"), images, refine=0)
    assert images[0].shape == (3, 96, 128)
    assert [row[2] for row in record["parts"][0]["pose"]] == pytest.approx([3100, 900], abs=16)


def test_records_keep_their_order_among_mixed_sizes():
    images = sn.read_images([torch.rand(3, *torch.randint(2, 12, (2,))) for _ in range(300)])
    assert [record["index"] for record in records(sn.build("scae"), images, refine=0)] == list(range(300))


@pytest.mark.parametrize(
    ("side", "color", "message"),
    [(13_200, None, "170,000,000 pixels"), (60_000, None, "170,000,000 pixels"), (513, "categorical", "512 pixels")],
)
def test_a_huge_image_is_refused_by_its_header(tmp_path, side, color, message):
    Image.new("RGB", (1, 1)).save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(ValueError, match=f"huge.png: .*{message}"):
        sn.read_images(tmp_path, color=color)[0]


def test_files_past_their_limits(tmp_path, monkeypatch):
    for name, size in {"a.json": 257 * 10**6, "a.png": 2001 * 10**6}.items():
        with open(tmp_path / name, "wb") as file:
            file.truncate(size)  # sparse
        with pytest.raises(ValueError, match=f"{name}: .* may have .* MB"):
            sn.read_images(tmp_path / name)
    np.savez_compressed(tmp_path / "a.npz", np.zeros((20, 100, 100)))
    monkeypatch.setitem(files.MAX_BYTES, "an .npz file, unpacked", 10**6)
    with pytest.raises(ValueError, match="save the images as .npy"):
        sn.read_images(tmp_path / "a.npz")
    (tmp_path / "deep.json").write_text("[" * 10**5)
    with pytest.raises(ValueError, match="deep.json"):
        sn.read_images(tmp_path / "deep.json")


def test_too_many_colours(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="over 256 colours"):
        sn.read_images(tmp_path, color="categorical")


@pytest.mark.parametrize("order", "CF")
def test_an_array_file_is_read_piece_by_piece(tmp_path, order):
    array = np.random.default_rng(0).integers(256, size=(2000, 40, 50, 3), dtype=np.uint8)
    np.save(tmp_path / "a.npy", np.asarray(array, order=order))
    tracemalloc.start()
    images = sn.read_images(tmp_path / "a.npy")
    last, peak = [images[index] for index in range(0, 2000, 500)][-1], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 10
    assert_close(last, torch.tensor(array[1500]).permute(2, 0, 1) / 255)
    assert_close(sn.read_images(np.load(tmp_path / "a.npy", mmap_mode="r")[1000:])[500], last)


def test_large_files_read_together_as_they_do_alone(tmp_path):
    for index in range(3):
        Image.fromarray(np.random.default_rng(index).integers(256, size=(200, 300, 3), dtype=np.uint8)).save(
            tmp_path / f"{index}.png"
        )
    assert all(
        map(torch.equal, sn.read_images(tmp_path).take([2, 0, 1]), [sn.read_images(tmp_path)[i] for i in (2, 0, 1)])
    )


@pytest.mark.parametrize("shape", [(5, 6, 7), (5, 3, 6, 7), (5, 6, 7, 3), (5, 6, 7, 4), (2, 2, 5, 3), (5, 1, 200, 7)])
@pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor])
def test_an_array_reads_together_as_it_does_alone(shape, kind):
    images = sn.read_images(kind(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)))
    torch.testing.assert_close(images.take([1, 0]), [images[1], images[0]])
