"""Laws that hold in every mode."""

import pytest
import torch
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.scae.proposals.crowds import widened


def stirred(**settings):
    """A model whose heads and templates are far from their start, as after training."""
    model = sn.build("scae", **settings)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.templates.logits.data += torch.randn_like(model.templates.logits)
    return model


def batch_of(color, n=6):
    return sn.pad_images(list(sn.shapes(n, color)))


def noise_like(images):
    return torch.rand_like(images) if images.is_floating_point() else torch.randint_like(images, 10)


def test_every_parameter_gets_a_gradient_and_training_lowers_the_loss(mode):
    model, batch = sn.build("scae", **mode), batch_of(mode["color"])
    model(*batch).loss.backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name

    before, optimizer = model.eval()(*batch).loss, torch.optim.Adam(model.templates.parameters(), 0.1)
    for _ in range(12):
        optimizer.zero_grad()
        model.train()(*batch).loss.backward()
        optimizer.step()
    result = model.eval()(*batch)
    assert result.loss < before
    assert_close(result.loss, sum(result.terms.values()))


@pytest.mark.parametrize("make", [lambda **mode: sn.build("scae", **mode), stirred], ids=["new", "stirred"])
def test_padding_changes_nothing(mode, make):
    model, scenes = make(**mode).eval(), list(sn.shapes(3, mode["color"]))
    scenes += [noise_like(scenes[0][..., :7, :13]), noise_like(scenes[0][..., :1, :1]), scenes[1][..., 10:31, :]]
    images, mask = sn.pad_images([*scenes, scenes[0].new_zeros(*scenes[0].shape[:-2], 61, 54)])
    images = images.where(mask[:, None], torch.nan) if images.is_floating_point() else images.where(mask, -77)
    likelihood, together = model(images, mask).log_likelihood, model.parse(images, mask)
    segments = model.segment(together)
    assert (segments[~mask] == -1).all()
    for index, image in enumerate(scenes):
        alone = widened(model.parse(image[None]), together.foreground.shape[1] - 1, model.config)  # as the fullest
        assert_close(model(image[None]).log_likelihood[0], likelihood[index], atol=1e-4, rtol=0)
        for name, value in vars(alone.parts).items():
            assert_close(value[0], getattr(together.parts, name)[index], atol=1e-4, rtol=0, msg=name)
        assert torch.equal(model.segment(alone)[0].flatten(), segments[index][mask[index]])


def test_blank_and_tiny_images(mode):
    model, image = sn.build("scae", **mode), sn.shapes(1, mode["color"])[0][None]
    for images in (torch.zeros_like(image), torch.ones_like(image), noise_like(image[..., :1, :1])):
        model.zero_grad()
        result = model(images)
        result.loss.backward()
        assert result.loss.isfinite() and all(each.grad.isfinite().all() for each in model.parameters())
        assert not model.parse(images).foreground.any()


def test_a_parse_is_hard_and_draws_in_the_inputs_form(mode):
    model, (images, mask) = stirred(**mode, n_similarity=2), batch_of(mode["color"])
    scene, again = model.parse(images, mask), model.parse(images, mask)
    assert model.training and torch.equal(scene.parts.pose, again.parts.pose) and not scene.parts.pose.requires_grad
    assert set(scene.parts.presence.unique().tolist()) <= {0, 1}
    assert torch.equal(scene.parts.template >= model.config.n_part_templates, scene.parts.background)
    if mode["binding"] == "fixed":
        assert (scene.parts.template == torch.arange(10)).all()
    drawn = model.render(scene)
    assert (drawn.shape, drawn.dtype) == (images.shape, images.dtype)
    assert_close(model.responsibilities(scene).sum(1), mask.float(), atol=1e-3, rtol=0)

    scene.parts.presence[:] = 0
    assert (model.segment(scene) == -1).all() and not model.render(scene).any()


def test_saving_and_loading(mode, tmp_path):
    model, batch = stirred(**mode), batch_of(mode["color"])
    model.anneal(0.6)
    keys = list(model.state_dict())
    sn.save(model, tmp_path)
    loaded = sn.load(tmp_path)
    assert not loaded.training and list(loaded.state_dict()) == keys
    assert torch.equal(loaded(*batch).log_likelihood, model.eval()(*batch).log_likelihood)


def test_mixed_precision(mode):
    model = sn.build("scae", **mode)
    with torch.autocast("cpu", torch.bfloat16):
        result = model(*batch_of(mode["color"]))
    result.loss.backward()
    assert result.scene.parts.pose.dtype == torch.float32
    assert all(each.grad.isfinite().all() for each in model.parameters())


@pytest.mark.parametrize("color", ["rgb", "categorical"])
def test_training_makes_no_tensor_on_another_device(color):
    """The meta device stands in for a GPU: it takes the plain paths, and refuses CPU tensors and read-backs."""
    model = sn.build("scae", color=color, n_affine=2, part_size=2).to("meta")
    model(*(each.to("meta") for each in batch_of(color))).loss.backward()
    assert all(each.grad.is_meta for each in model.parameters())


@pytest.mark.parametrize(
    "settings",
    [
        {"n_similarity": 0},
        {"search": False},
        {"search": False, "binding": "fixed"},
        {"n_templates": 1, "n_affine": 1, "template_size": 2, "n_angles": 1},
    ],
    ids=str,
)
def test_unusual_settings_reach_every_parameter(settings):
    model = sn.build("scae", **settings)
    model(*batch_of("rgb")).loss.backward()
    assert all(each.grad.isfinite().all() and each.grad.any() for each in model.parameters())


def test_moving_and_scaling_a_part():
    model, image = sn.build("scae", color="mono"), torch.zeros(1, 1, 30, 60)
    image[..., 11:19, 11:19] = 1
    scene = model.parse(image)
    before = model.responsibilities(scene)[0, 0]
    scene.parts.pose[0, 0, :, :2] *= 2
    scene.parts.pose[0, 0, 0, 2] += 20
    after = model.responsibilities(scene)[0, 0]
    assert after.sum() / before.sum() == pytest.approx(4, rel=0.03)
    x = [(shares.sum(0) @ torch.arange(60.0)) / shares.sum() for shares in (before, after)]
    assert x[1] - x[0] == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize(
    ("color", "images", "message"),
    [
        ("rgb", torch.zeros(3, 8, 9), r"\[B, 3, H, W\]"),
        ("rgb", torch.zeros(1, 3, 8, 9, dtype=torch.uint8), "floats"),
        ("mono", torch.full((1, 1, 8, 9), 255.0), r"\[0, 1\]"),
        ("mono", torch.full((1, 1, 8, 9), torch.nan), r"\[0, 1\]"),
        ("mono", torch.zeros(0, 1, 8, 9), "with pixels"),
        ("categorical", torch.zeros(1, 8, 9), "int64"),
        ("categorical", torch.full((1, 8, 9), 10), "0 to 9"),
    ],
)
def test_bad_images_are_refused(color, images, message):
    with pytest.raises(ValueError, match=message):
        sn.build("scae", color=color).parse(images)
