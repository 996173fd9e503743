"""Every part is found, once, on a backdrop that covers the image; and models do learn."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from fastai.callback.core import Callback
from scipy import ndimage

import scae_nb as sn
from scae_nb.analysis.object_scores import kind_scores
from scae_nb.data.examples import small_digits
from scae_nb.scae.objects import agreement


def fitted(source, epochs=1, **settings):
    learn = sn.learner(source, seed=0, **settings)
    with learn.no_bar(), learn.no_logging():
        learn.fit_one_cycle(epochs)
    return learn


@pytest.fixture(scope="module")
def detector():
    return fitted(sn.shapes(200), 2).model.eval()


@pytest.mark.parametrize("side", [256, 1024])
@pytest.mark.parametrize("kind", ["regions", "detector"])
def test_shapes_on_a_large_canvas(detector, kind, side):
    model = detector if kind == "detector" else sn.pretrained()
    canvas = sn.shapes(1, sides=(side, side), objects=(24, 24), scales=(0.75, 1), overlap=0)
    images = sn.read_images([canvas[0]], like=model)
    scene = model.parse(images[0][None])
    centers = scene.parts.pose[scene.foreground][..., 2]
    assert len(centers) == 24 and torch.cdist(canvas.truth(0).poses[..., 2], centers).amin(1).max() < 2


def test_a_crowd_beside_a_small_scene_and_an_enlarged_scene():
    model, small = sn.pretrained(), sn.read_images("composites")[0]
    crowd = sn.shapes(1, sides=(110, 110), objects=(20, 20), scales=(0.75, 1), overlap=0.1)[0]
    together, alone = model.parse(*sn.pad_images([crowd, small])), model.parse(small[None])
    assert together.foreground.sum(1).tolist() == [20, alone.foreground.sum()]
    assert torch.equal(together.objects.owner[1, together.foreground[1]], alone.objects.owner[alone.foreground])
    assert sn.read_images(F.interpolate(small[None], (600, 800)), like=model)[0].shape == (3, 96, 128)


@pytest.mark.parametrize("side", [32, 48])
def test_a_small_ball_beside_a_bat(side):
    scenes, random = torch.zeros(200, 1, side, side), np.random.default_rng(0)
    for scene in scenes:
        (x, left), y, top = random.integers(side - 12, size=2), random.integers(side // 2), side - random.integers(5, 9)
        scene[0, y : y + 2, x : x + 2] = scene[0, top : top + 4, left : left + 12] = 1
    model = fitted(scenes, 1 if side > 32 else 8).model
    assert (model.parse(scenes[:50]).foreground.sum(1) == 2).float().mean() > 0.95


def test_soft_blobs_give_no_duplicates():
    dots = np.random.default_rng(0).random((8, 48, 48)) < 0.003
    blobs = torch.tensor(ndimage.gaussian_filter(dots.astype(np.float32), (0, 2.5, 2.5))).mul(35).clamp(0, 1)[:, None]
    model = sn.build("scae", color="mono", tolerance=0.7, min_area=2, n_templates=2, gaussian_start=1)
    scene = model.parse(blobs)
    for poses, shown in zip(scene.parts.pose, scene.foreground):
        assert (torch.pdist(poses[shown][..., 2]) > 0.3).all()
    assert scene.foreground.sum() > 20


@pytest.mark.parametrize("n_similarity", [1, 2])
def test_the_backdrop_covers_every_pixel_whatever_its_heads_say(n_similarity):
    model, (images, mask) = (
        sn.build("scae", n_similarity=n_similarity),
        sn.pad_images(list(sn.shapes(8, background="light"))),
    )
    for _ in range(5):
        model.similarity.linear.bias.data.normal_(0, 6)
        scene = model.parse(images, mask, refine=0)
        scene.parts.presence[scene.foreground] = 0
        assert (model.segment(scene)[mask] >= 0).all()


def test_views_redraw_every_size_and_group_a_small_dataset(monkeypatch):
    class Watch(Callback):
        order, run_valid = 1, False

        def before_batch(self):
            widths.extend(self.xb[1][:, 0].sum(1).tolist())

    widths, groupings, group = [], [], agreement.neighbor_groups
    monkeypatch.setattr(agreement, "neighbor_groups", lambda *given: groupings.append(given) or group(*given))
    scenes = [torch.rand(1, 8, 8 + index % 16) for index in range(70)]
    fitted(scenes, 16, model="scae-mnist", bs=32, redrawn=4, object_width=8, cbs=Watch())
    assert set(widths) == set(range(8, 24)) and groupings


def test_the_detectors_network_learns(detector):
    """Without refinement only the network can cut touching shapes apart, and a new one sees connected components."""
    scenes = sn.shapes(60, seed=5, objects=(3, 4))
    scenes.outlines = None
    learned = sn.evaluate(detector, scenes, refine=0)["ari_fg"]
    detector.encoder.trunk, trunk = sn.build("scae", **vars(detector.config)).encoder.trunk, detector.encoder.trunk
    assert learned > sn.evaluate(detector, scenes, refine=0)["ari_fg"] + 0.1
    detector.encoder.trunk = trunk


def test_the_encoder_of_regions_learns():
    digits = [image for image, _ in small_digits()]
    model = fitted(digits[:600], 6).model
    learned, new = sn.evaluate(model, digits[-100:], refine=0)["psnr"], sn.build("scae", **vars(model.config))
    new.templates = model.templates
    assert learned > sn.evaluate(new, digits[-100:], refine=0)["psnr"] + 1


def test_objects_cluster_better_than_pixels():
    """Three shapes at random places, which pixels cannot tell apart."""
    scenes = sn.shapes(1500, "mono", sides=(24, 24), objects=(1, 1), scales=(0.9, 1))
    kinds = [int(scenes.truth(index).shapes[0]) for index in range(len(scenes))]
    pairs = [(image, kind) for image, kind in zip(scenes, kinds) if kind in (3, 4, 5)]
    train, test = pairs[100:], pairs[:100]
    settings = {"n_objects": 6, "n_classes": 3, "object_width": 32, "view_angle": 180}
    model = fitted(train, 24, model="scae-mnist", batch_size=64, redrawn=4, view_clutter=0, **settings).model
    pixels = [(torch.stack([x.flatten() for x, _ in each]), [str(y) for _, y in each]) for each in (train, test)]
    learned = sn.evaluate(model, test, refine=0, train=train)["cluster_accuracy"]
    assert learned > kind_scores(*pixels)["cluster_accuracy"] + 0.25
