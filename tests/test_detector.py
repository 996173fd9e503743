"""The detector, through the public names: any size, any count, any colour mode."""

import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture
from scae_nb.training.autoencoders import Anneal

WALL = {"sprites": True, "background": "bricks", "sides": (48, 48)}


def trained(source, epochs=1, **options):
    learn = sn.learner(source, seed=0, **options)
    with learn.no_bar(), learn.no_logging():
        learn.fit_one_cycle(epochs)
    assert learn.model.config.proposals == "detector"
    return learn.model.eval()


def scores(model, scenes, refine=None):
    scenes.outlines = None  # spares the slow template metrics
    return sn.evaluate(model, scenes, refine)


@pytest.fixture(scope="module")
def wall():
    return trained(sn.shapes(300, **WALL), 4)


def test_sprites_on_a_wall(wall):
    test = sn.shapes(40, seed=1, **WALL)
    assert wall.config.template_color == "colored" and len(wall.encoder.stills) == 1
    assert scores(wall, test)["f1"] > 0.9 and len(sn.templates_in_use(wall, test)) <= 8


def test_sprites_keep_their_templates_colours(wall):
    scene = wall.parse(*sn.pad_images(list(sn.shapes(8, **WALL))))
    assert (scene.parts.color[scene.foreground] == 0.5).all()


def test_the_network_learns_to_take_clumps_apart(wall):
    test = sn.shapes(40, seed=1, objects=(4, 4), **WALL)
    untaught = sn.SCAE(wall.config).eval()
    untaught.load_state_dict(wall.state_dict())
    untaught.encoder.practice.zero_()
    assert scores(wall, test, 0)["f1"] > scores(untaught, test, 0)["f1"] + 0.1


@pytest.mark.parametrize("color", ["rgb", "mono", "categorical"])
@pytest.mark.parametrize("template_color", ["mono", "colored"])
def test_every_colour_mode(color, template_color):
    options = {"color": color, "sprites": template_color == "colored", "objects": (1, 2)}
    model, test = trained(sn.shapes(150, **options), template_color=template_color), sn.shapes(20, seed=1, **options)
    found = scores(model, test)
    assert found["f1"] > 0.8 and found.get("psnr", 30) > 24 and found.get("cell_accuracy", 1) > 0.98


def test_coloured_templates_on_shapes_of_any_colour():
    model = trained(sn.shapes(150, objects=(1, 2)), template_color="colored")
    found = scores(model, sn.shapes(20, seed=1, objects=(1, 2)))
    assert found["f1"] > 0.8 and found["psnr"] > 24


@pytest.mark.parametrize("refine", [0, None])
def test_padding_changes_nothing(wall, refine):
    scenes = [*sn.shapes(2, **WALL), sn.shapes(1, **WALL)[0][:, :30, :41], torch.rand(3, 1, 1), torch.zeros(3, 9, 60)]
    images, mask = sn.pad_images(scenes)
    together = wall.parse(images.where(mask[:, None], torch.nan), mask, refine)
    segments, drawn = wall.segment(together), wall.render(together)
    assert (segments[~mask] == -1).all() and (segments[mask] >= 0).all()
    for index, image in enumerate(scenes):
        alone = wall.parse(image[None], refine=refine)
        assert_close(alone.parts.pose[alone.foreground], together.parts.pose[index, together.foreground[index]])
        assert_close(wall.render(alone)[0].flatten(1), drawn[index][:, mask[index]])
    assert not together.foreground[3:].any()


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0.01, 0.3, 1]), st.booleans(), st.integers(0, 2))
def test_noise_of_any_size_gives_a_finite_parse_that_covers_the_image(height, width, density, soft, refine):
    model = sn.build("scae", proposals="detector", soft_edges=soft, n_templates=2, width=4).eval()
    model.encoder.practice += 1000
    scene = model.parse(torch.rand(1, 3, height, width) * (torch.rand(height, width) < density), refine=refine)
    assert scene.parts.pose.isfinite().all() and model.render(scene).isfinite().all()
    assert (model.segment(scene) >= 0).all()


def test_the_loss_on_real_images_reaches_the_templates_and_the_heads(wall):
    result = wall(*sn.pad_images([*sn.shapes(3, **WALL), torch.zeros(3, 5, 5)]))
    slopes = torch.autograd.grad(result.loss, [wall.templates.logits, wall.affine.linear.weight])
    assert all(each.isfinite().all() and each.any() for each in slopes)


def test_nothing_is_dropped_for_want_of_a_capsule():
    model = trained(sn.shapes(100, objects=(1, 2)))
    crowd = sn.shapes(1, seed=2, sides=(120, 120), objects=(6, 6), overlap=0)[0]
    one = model.parse(crowd[None]).foreground.sum()
    scene = model.parse(crowd.repeat(1, 8, 12)[None])
    assert one == 6 and scene.foreground.sum() == 96 * one
    assert len(model.segment(scene).unique()) == 96 * one + 1
    with pytest.raises(ValueError, match="Use `segment`"):
        model.responsibilities(scene)


def test_a_ball_of_four_pixels_is_a_part():
    frames, rng = torch.zeros(60, 1, 48, 48), np.random.default_rng(0)
    for frame, (x, y, z) in zip(frames, rng.integers(2, 32, (60, 3))):
        frame[0, y : y + 2, x : x + 2] = frame[0, 42:46, z : z + 12] = 1
    model = trained(frames)
    scene = model.parse(frames[:10])
    assert scene.foreground.sum(1).tolist() == [2] * 10 and len(scene.parts.template[scene.foreground].unique()) == 2
    assert_close(model.render(scene), frames[:10], atol=0.03, rtol=0)


def page_of(letters):
    """Dark letters on noisy paper that is lit from one side."""
    page = Image.new("L", (30 * 24, 34 * 8), 255)
    for index, letter in enumerate(letters):
        ImageDraw.Draw(page).text(
            (6 + 30 * (index % 24), 34 * (index // 24)), letter, 60, font_size=26, stroke_width=0.5
        )
    pixels = torch.tensor(np.asarray(page)) / 255 * torch.linspace(0.9, 0.6, page.width)
    return (pixels + 0.02 * torch.randn_like(pixels)).clamp(0, 1)[None]


def test_one_page_teaches_an_alphabet_that_stays_upright():
    letters = np.random.default_rng(0).choice(list("nubdpq"), 24 * 8)
    page = page_of(letters)
    model = trained([page])
    scene = model.parse(sn.read_images([page], like=model)[0][None])
    x, y = scene.parts.pose[scene.foreground][..., 2].T
    found = letters[(y // 34 * 24 + x // 30).long()]
    pairs = set(zip(scene.parts.template[scene.foreground].tolist(), found))
    assert len(found) == len(letters) and len(pairs) == len({template for template, _ in pairs}) >= 6


def test_large_parts_are_scaled_down_by_one_saved_factor(scae, tmp_path):
    scenes = sn.shapes(24, sides=(160, 200), scales=(5, 6), objects=(1, 2), overlap=0)
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    for index, image in enumerate(scenes):
        as_picture(image).save(f"images/{index}.png")
        Image.fromarray((scenes.instances(index) + 1).byte().numpy()).save(f"masks/{index}.png")
    said = scae("train images --out run --epochs 1")[2]
    reduction = sn.load("run").config.reduction
    assert reduction > 2 and f"scaled down by {reduction:g}" in said
    assert sn.read_images("images/0.png", like=sn.load("run"))[0].shape[1] == round(scenes[0].shape[1] / reduction)
    found = json.loads(scae("eval run images --masks masks")[1])
    assert min(found[name] for name in ("f1", "precision", "recall")) > 0.8
    parts = json.loads(scae("predict run images/0.png")[1])["parts"]
    centers = torch.tensor([part["pose"] for part in parts if not part["background"]])[..., 2]
    assert torch.cdist(scenes.truth(0).poses[..., 2], centers).amin(1).max() < 5


def test_images_that_came_scaled_down_are_read_so_again():
    originals = list(sn.shapes(30, sides=(256, 256), scales=(2, 3)))
    model = sn.learner(sn.read_images(originals)).model
    assert model.config.proposals == "detector" and sn.read_images(originals, like=model)[0].shape == (3, 128, 128)


def test_edits_take_the_mask_along(wall):
    image = sn.shapes(1, seed=4, objects=(1, 1), **WALL)[0]
    scene = wall.parse(image[None])
    before = wall.segment(scene)[0] == 0
    assert torch.equal((wall.segment(sn.edit(scene, part=0, right=2))[0] == 0)[:, 2:], before[:, :-2])
    assert_close(wall.render(sn.edit(scene, part=0, hide=True))[0], wall.encoder.stills[0], atol=0.04, rtol=0)
    other = next(each for each in sn.templates_in_use(wall, sn.shapes(9, **WALL)) if each != scene.parts.template[0, 0])
    assert ((wall.segment(sn.edit(scene, part=0, template=other))[0] == 0) != before).sum() > 10
    moved = wall.render(sn.edit(sn.edit(scene, part=0, hide=True), part=1, down=3))[0]
    assert_close(moved[:, 3:], wall.encoder.stills[0, :, :-3], atol=0.04, rtol=0)
    assert moved[:, :3].min() > 0.03  # the backdrop still covers the image


def test_saving_and_exporting(wall, tmp_path):
    batch = sn.pad_images(list(sn.shapes(3, **WALL)))
    sn.save(wall, tmp_path)
    scene = sn.load(tmp_path).parse(*batch)
    assert torch.equal(wall.render(scene), wall.render(wall.parse(*batch)))
    sn.save_svg(wall, scene, tmp_path / "scene.svg", 1)
    assert len(ElementTree.parse(tmp_path / "scene.svg").getroot()) == scene.foreground[1].sum() + 2
    assert len(sn.explore(wall, sn.shapes(3, **WALL)).scene.size) == 1


def test_a_resumed_run_dreams_the_same_dreams(scae, photos, monkeypatch, patience):
    def stop(callback):
        if callback.train_iter == 40:
            signal.raise_signal(signal.SIGINT)

    patience(60)
    line = "train photos --epochs 1 --set batch_size=2"
    assert "proposals=detector" in scae(f"{line} --out straight")[2]
    monkeypatch.setattr(Anneal, "after_pred", stop, raising=False)
    assert scae(f"{line} --out stopped")[0] == 130
    stopped = Path("stopped/resume.safetensors").stat().st_size
    assert "Resuming at step 41" in scae("train photos --out stopped --resume")[2]
    assert_close(sn.load("stopped").state_dict(), sn.load("straight").state_dict(), atol=0, rtol=0)
    assert Path("stopped/resume.safetensors").stat().st_size < stopped  # no image stays in a finished run


def test_what_the_detector_refuses():
    with pytest.raises(ValueError, match="cannot have n_objects=3. Set proposals='regions'"):
        sn.learner(sn.shapes(9), proposals="detector", n_objects=3)
    with pytest.raises(ValueError, match="No part stands out"):
        trained(torch.zeros(4, 1, 40, 40), proposals="detector")
    assert sn.learner(sn.shapes(9), n_objects=3).model.config.proposals == "regions"
