"""The SCAE with one idea replaced. See ablations.py."""

import torch
from torch import nn

from scae_nb.scae import heads
from scae_nb.scae import model as whole
from scae_nb.scae.proposals import attention, detector, fitting, regions, search, upkeep
from scae_nb.scae.proposals.paper import with_uniform
from scae_nb.scae.templates import Templates

_PAINT, _BACKGROUND, _AFFINE = Templates.forward, heads.SimilarityHeads.forward, heads.AffineHeads.forward


def signed_scale(self, reading, chance=None):
    """The flip's logit is added to a factor on the template's width, so a mirror lies on the far side of zero."""
    own = self.read(reading.tokens)[0][..., 6]
    real = heads.ste_flip, heads.with_logistic
    heads.ste_flip, heads.with_logistic = lambda logit: real[0](logit - own).detach() + own, lambda logit, _: logit
    try:
        return _AFFINE(self, reading, chance)
    finally:
        heads.ste_flip, heads.with_logistic = real


class Mlp(nn.Module):
    """In place of the transformer: as many weights, and no capsule hears another."""

    def __init__(self, width, n_layers):
        super().__init__()
        self.block = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens):
        return self.norm(tokens + self.block(tokens))


def clear_pixels_vote(self, choice, color):
    """Alpha adds to the log weight, instead of its log: a clear texel keeps 1/e of an opaque one's weight."""
    sprites = _PAINT(self, choice, color)
    return torch.cat([(sprites[..., :1, :, :] - 1).exp(), sprites[..., 1:, :, :]], -3)


def static_background(self, ground, chance=None):
    """The same background for every image."""
    color = torch.full_like(ground.color, 0.125)
    return _BACKGROUND(self, ground._replace(tokens=torch.zeros_like(ground.tokens), color=color), chance)


def unmirrored(*arguments):
    """Views in which the mirrored ones match nothing."""
    views = search.orientations(*arguments)
    views[:, 1] = 10
    return views


def one_sided(*arguments):
    """Views for the search at prediction time, in which the mirrored ones are blank."""
    return search.orientations(*arguments) * torch.tensor([1, 0]).view(2, 1, 1, 1, 1)


PATCHES = {
    "signed-scale": [(heads.AffineHeads, "forward", signed_scale)],
    "sigmoid-scale": [(heads, "softplus_scale", lambda logits: 2 * logits.sigmoid())],
    "uniform-presence": [(heads, "gumbel_sigmoid", lambda logits, _: with_uniform(logits).sigmoid())],
    "soft-binding": [(heads, "gumbel_softmax", lambda logits, _: logits.softmax(-1))],
    "mlp": [(attention, "transformer", Mlp), (detector, "transformer", Mlp)],
    "clear-pixels-vote": [(Templates, "forward", clear_pixels_vote)],
    "static-background": [(heads.SimilarityHeads, "forward", static_background)],
    "no-flip": [
        (regions, "orientations", unmirrored),
        (upkeep, "orientations", unmirrored),
        (fitting, "orientations", one_sided),
    ],
    "no-trust": [(whole, "_trust", lambda capsules: torch.ones_like(capsules.misfit))],
}
SETTINGS = {
    "derived-alpha": {"alpha": False},
    "flat-start": {"gaussian_start": 0},
    "no-search": {"search": False},
    "no-upkeep": {"upkeep": False},
    **{f"no-{name}": {f"{name}_weight": 0} for name in ("center", "compact", "smooth", "spread", "balance", "blend")},
}
