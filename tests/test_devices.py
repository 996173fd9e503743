"""What a step must be like to run as one CUDA graph or one compiled graph. None of this needs a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import scae_nb as sn
from scae_nb.data.jitter import Jitter
from scae_nb.training.replay import Pass

CASES = [
    ("scae", {"n_objects": 3, "shaded_backdrop": True, "template_color": "colored", "alpha": False}),
    ("scae", {"color": "categorical", "binding": "fixed", "n_objects": 3}),
    ("scae-fashion", {}),
    ("scae-plain", {}),
    ("scae-paper", {}),
    ("capsnet", {}),
    ("capsnet-lite", {}),
    ("p4cnn", {}),
    ("allcnn-p4m", {}),
    ("gan-p4", {}),
]


def step_of(name, settings):
    """A model, its loss as the learner gives it, and a batch."""
    model = sn.build(name, **settings)
    if name.startswith("scae"):
        return model, lambda result, *_: result.loss, (sn.pad_images(list(sn.shapes(2, model.config.color))), ())
    images = torch.rand(2, model.config.channels, *model.config.image_size)
    if name.startswith("gan"):
        return model, lambda loss, *_: loss, ((images,), ())
    return model, lambda pred, xb, yb: model.loss_each(pred, *yb, *xb).mean(), ((images,), (torch.arange(2),))


class NoCopies(TorchDispatchMode):
    """Refuse any tensor that comes from the CPU. Asking the meta device for a number fails by itself."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs, result)) if isinstance(each, torch.Tensor)]
        assert not any(each.is_cpu and each.ndim and each.numel() for each in tensors), function
        return result


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_a_step_never_waits_for_its_device(name, settings):
    model, loss_of, batch = step_of(name, settings)
    step, batch = Pass(model.to("meta"), loss_of), tree_map(lambda each: each.to("meta"), batch)
    with NoCopies():
        assert len(step.run(*batch)[2]) == len(list(model.parameters()))


def test_augmentation_never_waits_either():
    with NoCopies():
        assert Jitter(2, True, 30, 0.1, 1, 0.5, 0.2).jittered(torch.empty(2, 3, 8, 9, device="meta")).is_meta


@pytest.mark.parametrize(
    ("name", "settings"), [each for each in CASES if each[0] in ("scae-paper", "scae-fashion", "capsnet", "p4cnn")]
)
def test_a_step_compiles_without_a_break(name, settings):
    model, loss_of, (xb, yb) = step_of(name, settings)
    torch.compiler.reset()
    losses = []
    for run in (Pass(model, loss_of), torch.compile(Pass(model, loss_of), fullgraph=True, backend="eager")):
        torch.manual_seed(0)
        losses.append(run(xb, yb)[1])
    torch.testing.assert_close(*losses, rtol=1e-3, atol=1e-4)
