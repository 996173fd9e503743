"""The object stage inside the whole model."""

import json

import pytest
import torch
from test_modes import noise_like, stirred
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.records import records
from scae_nb.data.synthetic.composites import Composites
from scae_nb.scae.objects.discovery import discover
from scae_nb.scae.proposals.infer_settings import BY_VIEWS

SMALL = {"n_objects": 4, "n_classes": 2, "object_width": 16, "object_layers": 1}
KINDS = {"search": SMALL, "views": SMALL | BY_VIEWS | {"whole_parts": False, "agreement_start": 0, "part_size": 9}}


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def kind(request):
    return request.param


def scenes_of(color, n=8):
    return list(sn.shapes(n, color, objects=(2, 4)))


def test_every_parameter_gets_a_gradient(mode, kind):
    model = sn.build("scae", **mode, **kind)
    model(*sn.pad_images(scenes_of(mode["color"]))).loss.backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def check_padding(model, scenes):
    scenes += [noise_like(scenes[0][..., :7, :13]), scenes[0].new_zeros(*scenes[0].shape[:-2], 71, 74)]
    training, together = model.training, model.parse(*sn.pad_images(scenes)).objects
    assert (together.owner >= 0).any() and model.objects.training == training
    assert together.presence[-1].max() < 1e-6 and (together.owner[:, model.config.n_affine :] == -1).all()
    for index, image in enumerate(scenes):
        alone = model.parse(image[None]).objects
        alone = alone.widened(together.kind.shape[1], int(together.kind.max()) + 1)  # as the image with most repeats
        assert_close(alone.presence[0], together.presence[index], atol=1e-4, rtol=0)
        assert torch.equal(alone.owner[0], together.owner[index])
        there = alone.presence[0] > 0.5
        assert_close(alone.pose[0, there], together.pose[index, there], atol=1e-4, rtol=0)


@pytest.mark.parametrize("binding", ["select", "fixed"])
@pytest.mark.parametrize("color", ["rgb", "categorical"])
def test_padding_changes_no_object_in_a_mosaic(color, binding):
    model = stirred(color=color, binding=binding, **KINDS["views"])
    model.objects.switch.bias.data += 3
    check_padding(model, scenes_of(color, 4))


@pytest.mark.parametrize("name", ["scae-mnist", "scae-paper"])
def test_presets_on_odd_images(name, tmp_path):
    model = sn.build(name)
    for images in (torch.zeros(1, 1, 9, 7), torch.ones(2, 1, 28, 28), torch.rand(1, 1, 1, 1), torch.rand(9, 1, 12, 20)):
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(images).loss
        loss.backward()
        assert loss.isfinite() and all(each.grad.isfinite().all() for each in model.parameters())
    sn.save(model, tmp_path)
    assert torch.equal(sn.load(tmp_path).parse(images).objects.presence, model.parse(images).objects.presence)


def test_the_canvas_of_regions_does_not_show():
    model, image = sn.build("scae", color="mono", whole_parts=False, shift=6), torch.zeros(16, 1, 20, 30)
    image[..., 3:7, 20:24] = 1
    for scene in (model(image).scene, model.parse(image, refine=0)):
        assert_close(
            scene.parts.pose[scene.foreground][..., 2], torch.tensor([22.0, 5]).expand(16, 2), atol=0.3, rtol=0
        )
        assert model.render(scene).shape == image.shape


def test_objects_reach_the_trunk_only_through_the_features():
    def trunk_learns(features):
        model = sn.build("scae", **KINDS["views"], object_features=features)
        terms = model(*sn.pad_images(scenes_of("rgb"))).terms
        (terms["votes"] + terms["contrast"] + terms["agreement"]).backward()
        assert model.templates.logits.grad is None
        return any(each.grad is not None and each.grad.any() for each in model.encoder.parameters())

    assert trunk_learns(True) and not trunk_learns(False)


def test_labels_change_no_weight():
    def weights(labels):
        learn = sn.learner(list(zip(scenes_of("mono", 60), labels)), seed=0, batch_size=4, **KINDS["views"])
        learn.fit(1)
        return torch.cat([each.flatten() for each in learn.model.parameters()])

    assert torch.equal(weights([0, 1] * 30), weights(range(60)))


def test_views_and_votes_make_no_tensor_on_another_device(kind):
    model = sn.build("scae", **kind | {"n_affine": 3, "part_size": 2}).to("meta")
    model(*(each.to("meta") for each in sn.pad_images(scenes_of("rgb")))).loss.backward()
    assert all(each.grad.is_meta for each in model.parameters())


@pytest.fixture(scope="module", params=["select", "fixed"])
def assembled(request):
    """A model that was given the true shapes and has discovered the objects, and new scenes for it."""
    torch.manual_seed(0)
    seen, unseen = (Composites(n, seed=n, unique=request.param == "fixed") for n in (96, 24))
    settings = {"binding": request.param, "n_objects": 10, "n_affine": 6 if request.param == "fixed" else 9}
    model = sn.learner(seen, sprites=seen.outlines, **settings).model.cpu().eval()
    parts = model.part_set(model.parse(*sn.pad_images(list(seen)), 0))
    for _ in range(9):  # as in a fit
        discover(model.objects.layouts, parts, model.config)
    return model, unseen


def test_objects_own_their_true_parts(assembled):
    assert sn.evaluate(*assembled)["owner_ari"] > 0.8


def test_padding_changes_no_object_that_was_searched_for(assembled):
    check_padding(assembled[0], list(assembled[1].sample(4)))


def test_moving_an_object_moves_its_parts_alone(assembled):
    model, scenes = assembled
    scene = model.parse(scenes[0][None])
    number, before = int(scene.objects.presence[0].argmax()), scene.parts.pose[0].clone()
    owned, pose = scene.objects.owner[0] == number, scene.objects.pose[0, number].clone()
    center = pose[:, 2].clone()
    assert torch.cdist(before[owned, :, 2], scene.objects.votes[0, number, :, :, 2]).amin(1).median() < 1
    pose[:, :2] *= -1  # half a turn
    pose[0, 2] += 3
    scene.move_object(0, number, pose)
    assert torch.equal(scene.parts.pose[0, ~owned], before[~owned]) and torch.equal(scene.objects.pose[0, number], pose)
    assert_close(scene.parts.pose[0, owned, :, :2], -before[owned, :, :2], atol=1e-3, rtol=0)
    assert_close(scene.parts.pose[0, owned, :, 2], center + pose[:, 2] - before[owned, :, 2], atol=1e-3, rtol=0)


def test_records_list_each_objects_parts(assembled):
    model, scenes = assembled
    lines = json.loads(json.dumps(list(records(model, scenes.sample(6)))))
    assert sum(len(line["objects"]) for line in lines) >= 10
    for line in lines:
        owned = [part for each in line["objects"] for part in each["parts"]]
        assert len(set(owned)) == len(owned)
        assert set(owned) <= {part["capsule"] for part in line["parts"] if not part["background"]}


@pytest.mark.parametrize("assembled", ["select"], indirect=True)
def test_a_layout_is_found_as_often_as_it_occurs(assembled):
    model, crowds = assembled[0], Composites(8, seed=5, objects=(5, 5))
    assert sn.evaluate(model, crowds)["owner_ari"] > 0.9

    tile = assembled[1][0]
    once, often = (model.parse(each[None]).objects for each in (tile, tile.repeat(1, 3, 4)))
    kinds = [each.kind[each.presence > 0.5].tolist() for each in (once, often)]
    assert len(kinds[0]) == 2 and sorted(12 * kinds[0]) == sorted(kinds[1])
