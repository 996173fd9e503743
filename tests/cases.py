"""Random inputs for the kernels."""

import torch

from scae_nb.scae.poses import compose_pose, warp_of
from scae_nb.scae.renderer import Drawing


def random_case(batch, capsules, channels, sprite, canvas, categorical, dtype=torch.float64):
    """A drawing with poses from under a pixel to far past the canvas, its images, and σ's sharpness."""
    shape = (batch, capsules)
    center = (1.6 * torch.rand(*shape, 2) - 0.3) * torch.tensor(canvas[::-1])
    scale, flip = (5 * torch.rand(*shape, 2) - 1).exp(), torch.randn(shape).sign()
    pose = compose_pose(center, scale, 7 * torch.rand(shape), flip, torch.randn(shape))
    presence = (1.4 * torch.rand(shape) - 0.2).clamp(0, 1)
    numbers = [torch.rand(*shape, 1 + channels, *sprite), warp_of(pose), presence, torch.randn(shape).exp()]
    size = torch.stack([torch.randint(1, side + 1, (batch,)) for side in canvas], 1)
    drawing = Drawing(*(each.to(dtype).requires_grad_() for each in numbers), torch.rand(shape) < 0.3, size)
    images = (
        torch.randint(channels, (batch, *canvas)) if categorical else torch.rand(batch, channels, *canvas, dtype=dtype)
    )
    return drawing, images, (60 * torch.rand((), dtype=dtype)).requires_grad_()
