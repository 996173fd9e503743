"""Objects that their strokes vote for."""

import pytest
import torch
import torch.nn.functional as F
from test_objects import scenes_of
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.records import records
from scae_nb.scae.objects.hough import Ballots, elect
from scae_nb.scae.objects.sets import PartSet


def elected(centers, kinds):
    """The objects of one image whose parts cast these votes, within a radius of 1."""
    centers = torch.tensor(centers).float()
    n = len(centers)
    parts = PartSet.of_points(torch.randn(1, n, 2), torch.ones(1, n))
    ballots = Ballots(torch.zeros(n).long(), torch.arange(n), centers, F.one_hot(torch.tensor(kinds), 3).float())
    return elect(ballots, parts, torch.ones(1), sn.SCAEConfig(n_objects=3, n_classes=3, object_stage="hough"))


def test_an_object_is_present_only_where_votes_agree():
    assert (elected([[0, 0], [5, 0], [0, 5]], [1, 1, 1]).presence < 0.5).all()
    objects = elected([[0, 0], [0.2, 0], [0.1, 0.3], [9, 9]], [2, 2, 0, 1])
    assert (objects.presence > 0.5).tolist() == [[False, False, True]] and objects.owner.tolist() == [[2, 2, 2, -1]]
    assert_close(objects.pose[0, 2, :, 2], torch.tensor([0.1, 0.1]))


def test_a_kind_occurs_as_often_as_it_is_voted_for():
    objects = elected([[5 * (index // 2), 0] for index in range(40)], 40 * [1])
    assert objects.kind[objects.presence > 0.5].tolist() == 20 * [1]
    assert objects.owner.view(20, 2).diff().abs().sum() == 0 and len(objects.owner.unique()) == 20


@pytest.mark.parametrize("color", ["rgb", "mono", "categorical"])
def test_every_parameter_gets_a_gradient(color):
    model = sn.build("scae-mnist", color=color, part_size=20, object_width=8, agreement_start=0)
    model.loss(*sn.pad_images(scenes_of(color, 5))).backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def drawings(n):
    """Rings and crosses by turns, at random places."""
    y, x = torch.arange(28.0)[:, None] - 14 + torch.randn(n, 1, 1), torch.arange(28.0) - 14 + torch.randn(n, 1, 1)
    ring = (torch.hypot(x, y) - 7).abs()
    cross = torch.minimum(x.abs(), y.abs()) + (torch.maximum(x.abs(), y.abs()) - 8).relu()
    return (2 - torch.where(torch.arange(n)[:, None, None] % 2 == 0, ring, cross)).clamp(0, 1)[:, None]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    settings = {"n_classes": 2, "n_objects": 2, "object_width": 16, "batch_size": 16, "redrawn": 2}
    learn = sn.learner(drawings(900), "scae-mnist", seed=0, **settings)
    with learn.no_bar(), learn.no_logging():
        learn.fit_one_cycle(3)
    return learn.model.cpu().eval()


def test_kinds_learned_one_to_an_image_are_found_on_a_large_canvas(model):
    ring, cross = model.parse(drawings(2)).objects.presence.argmax(1).tolist()
    sheet = drawings(35).view(5, 7, 28, 28).transpose(1, 2).reshape(1, 140, 196)
    (line,) = records(model, sn.read_images([sheet], like=model))
    cells = {int(each["pose"][1][2] // 28 * 7 + each["pose"][0][2] // 28): each["kind"] for each in line["objects"]}
    assert {ring, cross} == {0, 1} and len(line["objects"]) == 35
    assert cells == {cell: cross if cell % 2 else ring for cell in range(35)}


def test_padding_changes_no_object(model):
    first, second, third = drawings(3)
    scenes = [first, torch.cat([first, second, third], 2), torch.zeros(1, 45, 9)]
    together = model.parse(*sn.pad_images(scenes)).objects
    assert (together.presence > 0.5).sum(1).tolist() == [1, 3, 0]
    for index, image in enumerate(scenes):
        alone = model.parse(image[None]).objects.widened(together.kind.shape[1], 2)
        assert_close(alone.presence[0], together.presence[index], atol=1e-4, rtol=0)
        assert_close(alone.pose[0], together.pose[index], atol=1e-3, rtol=0)
