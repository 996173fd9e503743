"""Starting from the user's sprites, scoring against their masks, and refining with known shapes."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.metrics import shape_ious
from scae_nb.data.annotations import Masked

OUTLINES = sn.shapes(1).outlines


@pytest.mark.parametrize("freeze", [True, False])
def test_sprites_start_as_templates_and_may_be_frozen(tmp_path, freeze):
    for index, outline in enumerate(OUTLINES[:2]):
        pixels = np.dstack([np.full((128, 128, 3), 200, np.uint8), 255 * outline.numpy().astype(np.uint8)])
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    learn = sn.learner(sn.shapes(40), sprites=tmp_path, n_templates=3, freeze_sprites=freeze)
    before = learn.model.template_alpha().clone()
    assert shape_ious(before[:2], OUTLINES[:2]).diag().min() > 0.93
    learn.fit(1, wd=0.1)
    unchanged = (learn.model.template_alpha() == before).flatten(1).all(1)
    assert unchanged[:3].tolist() == [freeze, freeze, False]


def test_known_sprites_parse_without_training_in_every_mode(mode):
    scenes = sn.shapes(12, mode["color"], objects=(1, 2), unique=True)
    model = sn.learner(scenes, sprites=OUTLINES, proposals="regions", **mode).model
    scenes.outlines = None  # spares the slow template metrics
    raw, refined = sn.evaluate(model, scenes, refine=0), sn.evaluate(model, scenes)
    key = "cell_accuracy" if mode["color"] == "categorical" else "psnr"
    assert refined[key] > raw[key] and refined["count_accuracy"] > 0.9 and refined["ari_fg"] > 0.75


def test_the_detector_too_parses_with_known_sprites_before_any_training():
    model, scenes = sn.learner(sn.shapes(40), sprites=OUTLINES).model, sn.shapes(20, seed=1)
    scene = model.parse(*sn.pad_images(list(scenes)))
    found = [sorted(own[shows].tolist()) for own, shows in zip(scene.parts.template, scene.foreground)]
    assert model.config.proposals == "detector"
    assert sum(own == sorted(scenes.truth(index).shapes.tolist()) for index, own in enumerate(found)) >= 18


def test_refining_works_in_inference_mode_and_leaves_the_model_alone():
    model, batch = sn.build("scae"), sn.pad_images(list(sn.shapes(3)))
    expected = model.parse(*batch).parts.pose
    with torch.inference_mode():
        assert_close(model.parse(*(each.clone() for each in batch)).parts.pose, expected)
    assert all(each.dtype == torch.float32 and each.grad is None for each in model.parameters())


def test_more_objects_than_capsules():
    model = sn.learner(sn.shapes(12), sprites=OUTLINES, n_affine=2).model
    scene = model.parse(*sn.pad_images(list(sn.shapes(6, objects=(4, 4)))))
    assert scene.foreground.sum(1).tolist() == [4] * 6


def test_own_masks_score_as_the_built_in_truth_does(tmp_path):
    scenes, model = sn.shapes(8, "categorical", sides=(32, 32)), sn.build("scae", color="categorical")
    np.save(tmp_path / "masks.npy", np.stack([7 * (scenes.instances(index) + 1) for index in range(8)]))
    own, built_in = sn.evaluate(model, list(scenes), 0, tmp_path / "masks.npy"), sn.evaluate(model, scenes, 0)
    assert {"ari_fg", "count_accuracy"} < own.keys() and own.items() < built_in.items()


def test_masks_follow_their_images_into_subfolders(tmp_path):
    for value, name in enumerate(("a/x.png", "b/x.png")):
        for top in ("images", "masks"):
            (tmp_path / top / name).parent.mkdir(parents=True)
            Image.fromarray(np.eye(3, 4, value, np.uint8)).save(tmp_path / top / name)
    images = sn.read_images(tmp_path / "images")
    assert [Masked(images, tmp_path / "masks").instances(index)[0].argmax() for index in range(2)] == [0, 1]
    Image.new("L", (4, 3)).save(tmp_path / "images/y.png")
    with pytest.raises(ValueError, match="one mask named y"):
        Masked(sn.read_images(tmp_path / "images"), tmp_path / "masks")
