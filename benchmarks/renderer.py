"""The fused renderer against its plain form, forward and backward: time and peak memory. See speed.py."""

from collections.abc import Callable
from functools import partial

import torch
from common import DEVICE, median_ms, peak_mb

from scae_nb.scae.kernels.cpu_renderer import totals
from scae_nb.scae.poses import compose_pose, warp_of
from scae_nb.scae.renderer import Drawing, plain_totals

CASES = {  # batch, parts, a part's side, the image's side, channels or classes
    "128 x 40 parts of 11 px, 40 x 40 mono": (128, 40, 11, 40, 1),
    "128 x 40 parts of 20 px, 40 x 40 mono": (128, 40, 20, 40, 1),
    "128 x 40 parts of 60 px, 40 x 40 mono": (128, 40, 60, 40, 1),
    "32 x 24 parts of 11 px, 64 x 64 RGB": (32, 24, 11, 64, 3),
    "64 x 24 parts of 11 px, 30 x 30 in 10 colours": (64, 24, 11, 30, 10),
}


def case(batch: int, parts: int, across: int, side: int, channels: int) -> tuple[Drawing, torch.Tensor]:
    """Present parts with 11 x 11 sprites, freely turned, and as far inside the image as they fit."""
    shape = (batch, parts)
    center = side / 2 + max(side - across, 0) * (torch.rand(*shape, 2) - 0.5)
    pose = compose_pose(center, torch.full((*shape, 2), across / 2), 7 * torch.rand(shape))
    numbers = [torch.rand(*shape, 1 + channels, 11, 11), warp_of(pose), torch.rand(shape), 1 + torch.rand(shape)]
    images = torch.randint(10, (batch, side, side)) if channels == 10 else torch.rand(batch, channels, side, side)
    return Drawing(*numbers, torch.zeros(shape, dtype=torch.bool), torch.full((batch, 2), side)), images


def step(form: Callable[..., torch.Tensor], drawing: Drawing, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The totals, and the gradients of a function of them."""
    free = [each.detach().requires_grad_() for each in drawing[:4]]
    sums = form(Drawing(*free, *drawing[4:]), images, drawing.gain.new_full((), 8.0))
    return sums, *torch.autograd.grad(sums, free, sums.detach())


def replayed(run: Callable[[], object]) -> Callable[[], None]:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return graph.replay


def rows(options):
    forms = {"fused": totals, "plain": plain_totals}
    forms |= {"compiled": torch.compile(plain_totals, dynamic=False)} if DEVICE == "cuda" else {}
    for name, sizes in CASES.items():
        drawing, images = case(*sizes)
        inputs = Drawing(*(each.to(DEVICE) for each in drawing)), images.to(DEVICE)
        steps = {key: partial(step, form, *inputs) for key, form in forms.items()}
        ms = median_ms(steps, DEVICE, 30 if DEVICE == "cuda" else 3)
        figures = {"ms": ms.pop("fused"), "MB": peak_mb(steps["fused"])}
        for key in ms:
            figures |= {f"{key} ms": ms[key], f"{key} ratio": ms[key] / figures["ms"], f"{key} MB": peak_mb(steps[key])}
        yield name, figures
        if DEVICE == "cuda":  # as training runs it, without Python between the kernels
            ms = median_ms({key: replayed(each) for key, each in steps.items()}, DEVICE, 30)
            ours = ms.pop("fused")
            others = {
                f"{key} {what}": value for key in ms for what, value in (("ms", ms[key]), ("ratio", ms[key] / ours))
            }
            yield "The same, replayed as graphs", {"ms": ours} | others
