"""The two models with nothing hand-made between pixels and capsules: `scae-plain` and `scae-paper`."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from test_modes import batch_of, noise_like
from torch.testing import assert_close

import scae_nb as sn


def check_padding(model, color):
    scenes = list(sn.shapes(2, color))
    scenes += [noise_like(scenes[0][..., :7, :13]), noise_like(scenes[0][..., :1, :1])]
    images, mask = sn.pad_images([*scenes, scenes[0].new_zeros(*scenes[0].shape[:-2], 61, 54)])
    together = model.eval()(images, mask)
    for index, image in enumerate(scenes):
        alone = model(image[None])
        assert_close(alone.log_likelihood[0], together.log_likelihood[index], atol=1e-4, rtol=0)
        for name, value in vars(alone.scene.parts).items():
            assert_close(value[0], getattr(together.scene.parts, name)[index], atol=1e-3, rtol=0, msg=name)


def test_plain_learns_end_to_end_and_ignores_padding_in_every_mode(mode):
    model = sn.build("scae-plain", width=16, **mode)
    model(*batch_of(mode["color"], 3)).terms["likelihood"].backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name
    check_padding(model, mode["color"])


@pytest.mark.parametrize("name", ["scae-plain", "scae-paper"])
def test_nothing_is_refined(name):
    model, batch = sn.build(name, color="rgb").eval(), batch_of("rgb", 2)
    assert_close(vars(model.parse(*batch, refine=20).parts), vars(model(*batch).scene.parts))


@pytest.mark.parametrize("color", ["rgb", "mono", "categorical"])
def test_the_paper_ignores_padding(color):
    check_padding(sn.build("scae-paper", color=color, width=16), color)


def test_the_papers_canvas_does_not_show():
    model, images = sn.build("scae-paper").eval(), torch.rand(2, 1, 28, 28)
    for parameter in model.affine.linear.parameters():
        parameter.data.zero_()  # which puts every part in the middle of the canvas, at half its size
    scene = model.parse(images)
    assert_close(scene.parts.pose[:, :-1], torch.tensor([[10.2, 0, 14], [0, 10.2, 14]]).expand(2, 40, 2, 3))
    assert scene.canvas == (28, 28) and scene.objects.votes.shape == (2, 32, 40, 2, 3)


def test_the_paper_has_its_losses_and_optimiser():
    learn = sn.learner(torch.rand(20, 1, 28, 28), "scae-paper")
    terms = learn.model(torch.rand(4, 1, 28, 28).to(learn.dls.device)).terms
    sparsity = {"objects_per_image", "images_per_object", "image_entropy", "batch_entropy"}
    assert {name for name in terms if terms[name]} == {"likelihood", "votes", "deformation", *sparsity}
    learn.create_opt()
    assert isinstance(learn.opt.opt, torch.optim.RMSprop) and learn.recipe.schedule == "flat"
    assert {(each["lr"], each["momentum"], each["alpha"]) for each in learn.opt.opt.param_groups} == {(3e-5, 0.9, 0.9)}


def test_a_file_of_the_first_scae_paper_opens_as_it_was():
    run = Path(__file__).parent / "saved/format-1/paper"
    model, expected = sn.load(run), load_file(run / "expected.safetensors")
    scene = model.parse(expected["images"])
    assert (model.name, model.config.proposals, model.config.object_stage) == ("scae-paper", "regions", "voting")
    assert_close(model.render(scene), expected["redrawn"], atol=1e-3, rtol=0)
    assert_close(scene.objects.presence, expected["presence"], atol=1e-3, rtol=0)
