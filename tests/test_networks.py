"""What every classifier and GAN must do, and what the group networks must do exactly."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.core.classifier import Classifier
from scae_nb.core.fourier import fourier_conv
from scae_nb.gconv.groups import equivariance_error, group_of
from scae_nb.gconv.layers import GroupConv, LiftingConv, OrientationPool, SpatialPool
from scae_nb.gconv.norm import GroupBatchNorm
from scae_nb.models.build import PRESETS

CLASSIFIERS = [name for name, preset in PRESETS.items() if issubclass(preset.kind, Classifier)]
INVARIANT = [name for name in CLASSIFIERS if "p4" in name and "drop" not in name]


def narrow(name, **settings):
    """The photo networks at a width that tests can afford."""
    widths = PRESETS[name].settings.get("widths")
    return sn.build(name, **settings, **({"widths": (3, 4, 5)[: len(widths)]} if widths else {}))


def descend(model, loss, steps=2, lr=0.01):
    optimizer = torch.optim.Adam(model.train().parameters(), lr)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    return model.eval()


def assert_all_learn(model):
    assert not [name for name, each in model.named_parameters() if not (each.grad.isfinite().all() and each.grad.any())]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_trains_predicts_and_saves(name, tmp_path):
    model = narrow(name, n_classes=4, channels=2, image_size=(28, 31))
    images, labels = torch.rand(5, 2, 28, 31), torch.arange(5) % 4
    for model.mixed in (True, False):
        assert_all_learn(descend(model, lambda: model.loss(images, labels), 1, 1e-4))
    assert model.train().state_dict().keys() == model.eval().state_dict().keys()
    scores = model.train().predict(images)
    assert scores.shape == (5, 4) and model.training
    assert_close(model.predict(images[2:3]), scores[2:3])
    sn.save(model, tmp_path)
    assert torch.equal(sn.load(tmp_path).predict(images), scores)
    for flat in (torch.zeros(1, 2, 28, 31), torch.ones(1, 2, 28, 31)):
        model.zero_grad()
        (loss := model.loss(flat, labels[:1])).backward()
        assert loss.isfinite() and all(each.grad.isfinite().all() for each in model.parameters())


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_smallest_size_works_and_one_less_is_refused(name):
    side = PRESETS[name].kind.smallest
    model = narrow(name, channels=1, image_size=side)
    for model.mixed in (False, True):
        descend(model, lambda: model.loss(torch.rand(1, 1, side, side), torch.tensor([3])), 1)
        assert all(each.isfinite().all() for each in model.parameters())
    with pytest.raises(ValueError, match=f"at least {side} × {side}"):
        sn.build(name, image_size=(side - 1, 40))


@pytest.mark.parametrize("name", ["gan", "gan-p4"])
def test_a_gan_trains_samples_and_saves(name, tmp_path):
    model = sn.build(name, channels=3, image_size=(28, 30))
    before = model.sample(3, seed=1)
    assert_all_learn(descend(model, lambda: model(torch.rand(4, 3, 28, 30)), lr=1e-4))
    samples = model.sample(3, seed=1)
    assert samples.shape == (3, 3, 28, 30) and 0 <= samples.min() < samples.max() <= 1
    assert not torch.equal(samples, before)
    sn.save(model, tmp_path)
    assert torch.equal(sn.load(tmp_path).sample(3, seed=1), samples)


def test_capsnet_reconstructs_from_the_true_class_only_in_training():
    model, images, labels = sn.build("capsnet", image_size=17), torch.rand(4, 1, 17, 17), torch.arange(4)
    capsules = 0.2 * torch.randn(4, 10, 16)
    margin = sn.build("capsnet", image_size=17, reconstruction_weight=0).loss_each(capsules, labels, images)
    for training, chosen in (True, labels), (False, capsules.norm(dim=2).argmax(1)):
        error = (model.decoder(capsules, chosen) - images).square().sum((1, 2, 3))
        assert_close(model.train(training).loss_each(capsules, labels, images), margin + 0.0005 * error)


def test_a_capsnet_too_large_to_train_is_refused():
    with pytest.raises(ValueError, match="Lower image_size"):
        sn.build("capsnet", image_size=512, n_classes=100)


@given(st.integers(0, 25), st.integers(0, 25), st.integers(3, 9), st.integers(1, 3))
def test_the_fourier_convolution_is_a_convolution(down, across, kernel, stride):
    maps, weight = torch.randn(2, 3, kernel + down, kernel + across), torch.randn(kernel, kernel, 3, 4)
    direct = F.conv2d(maps, weight.permute(3, 2, 0, 1), stride=stride)
    assert_close(fourier_conv(maps, weight, stride), direct, atol=2e-4, rtol=0)


LAYERS = {
    "lift": lambda group: LiftingConv(3, 2, 3, group),
    "lift-strided": lambda group: LiftingConv(3, 2, 4, group, stride=2, padding=2),
    "conv": lambda group: GroupConv(3, 2, 4, group),
    "conv-strided": lambda group: GroupConv(3, 2, 3, group, stride=2, padding=1),
    "conv-1x1": lambda group: GroupConv(3, 2, 1, group, stride=2),
    "norm": lambda group: GroupBatchNorm(3, relu=True),
    "max-over-space": lambda group: nn.Sequential(GroupBatchNorm(3), SpatialPool()),
    "mean-over-space": lambda group: nn.Sequential(GroupBatchNorm(3), SpatialPool("mean")),
    "max-over-orientations": lambda group: nn.Sequential(GroupBatchNorm(3), OrientationPool()),
    "mean-over-orientations": lambda group: nn.Sequential(GroupBatchNorm(3), OrientationPool("mean")),
}


def assert_equivariant(model, group, batches):
    """Under every element, in both modes, before training and after."""
    for trained in (False, True):
        if trained:
            descend(model, lambda: (out := model(batches[0])).sub(torch.randn_like(out)).square().mean())
        for training in (True, False):
            assert max(equivariance_error(model.train(training), each, group) for each in batches) < 1e-5


@pytest.mark.parametrize("group", ["p4", "p4m"])
@pytest.mark.parametrize("name", LAYERS)
def test_group_layers_are_equivariant(name, group):
    axes = (2, 3) if "lift" in name else (2, 3, group_of(group).order)
    assert_equivariant(LAYERS[name](group), group, [torch.randn(*axes, *size) for size in [(8, 8), (9, 9), (7, 10)]])


@pytest.mark.parametrize("name", INVARIANT)
def test_group_networks_are_invariant(name):
    model = narrow(name, channels=1)
    assert_equivariant(model, model.config.group, [torch.rand(2, 1, *size) for size in [(32, 32), (29, 30)]])


@pytest.mark.parametrize("name", ["z2cnn", "p4cnn-no-drop", "allcnn"])
def test_the_check_fails_for_the_other_networks(name):
    assert equivariance_error(narrow(name, channels=1).eval(), torch.rand(2, 1, 32, 32), "p4") > 1e-3
