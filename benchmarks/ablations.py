"""What each idea buys: the default RGB shapes with one idea switched off, after the same 1,000 steps.

python benchmarks/ablations.py [CASE ...]

A case may end in `:SEED`. Variants that no user would want are patched in here, and are not settings.
"""

from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
from common import arguments, keep, report_quality
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from torch import nn

import scae_nb as sn
from scae_nb.analysis.pictures import rows
from scae_nb.scae import heads
from scae_nb.scae import model as whole
from scae_nb.scae.proposals import fitting, regions, search, upkeep
from scae_nb.scae.templates import Templates
from scae_nb.training.runs import fit

_PAINT, _ENCODE, _BACKGROUND = Templates.forward, regions.Regions.forward, heads.SimilarityHeads.forward


def unmirrored(*arguments):
    """Views in which the mirrored ones match nothing."""
    views = search.orientations(*arguments)
    views[:, 1] = 10
    return views


def clear_pixels_vote(self, choice, color):
    """Alpha adds to the log weight, instead of its log: a clear texel keeps 1/e of an opaque one's weight."""
    sprites = _PAINT(self, choice, color)
    return torch.cat([(sprites[..., :1, :, :] - 1).exp(), sprites[..., 1:, :, :]], -3)


def static_background(self, ground, chance=None):
    """The same background for every image."""
    color = torch.full_like(ground.color, 0.125)
    return _BACKGROUND(self, ground._replace(tokens=torch.zeros_like(ground.tokens), color=color), chance)


def no_transformer(self, *arguments):
    self.transformer = nn.Identity()
    return _ENCODE(self, *arguments)


def one_sided(*arguments):
    """Views for the search at prediction time, in which the mirrored ones are blank."""
    return search.orientations(*arguments) * torch.tensor([1, 0]).view(2, 1, 1, 1, 1)


PATCHES = {
    "flip": [
        (regions, "orientations", unmirrored),
        (upkeep, "orientations", unmirrored),
        (fitting, "orientations", one_sided),
    ],
    "softplus-scale": [(heads, "softplus_scale", lambda logits: (logits + 3).sigmoid())],
    "corrected-mixing": [(Templates, "forward", clear_pixels_vote)],
    "similarity-capsules": [(heads.SimilarityHeads, "forward", static_background)],
    "transformer": [(regions.Regions, "forward", no_transformer)],
    "gumbel-presence": [(heads, "gumbel_sigmoid", lambda logits, temperature: logits.sigmoid())],
    "trust": [(whole, "_trust", lambda capsules: torch.ones_like(capsules.misfit))],
}
SETTINGS = {
    "nothing": {},
    "search": {"search": False},
    "gaussian-start": {"gaussian_start": 0},
    "center": {"center_weight": 0},
    "compact": {"compact_weight": 0},
    "smooth": {"smooth_weight": 0},
    "upkeep": {"upkeep": False},
    "blend": {"blend_weight": 0},
}


def sheet(out: Path) -> None:
    """One picture of the templates of each case that has been run."""
    runs = [run for name in (*SETTINGS, *PATCHES) if (run := out / f"without-{name}").exists()]
    picture = Image.new("RGB", (990, 72 * len(runs)), "white")
    for row, run in enumerate(runs):
        weights = load_file(run / "model.safetensors")  # a patched model need not load as an SCAE
        alphas = weights["templates.logits"][:-1, 0][weights["templates.active"]].sigmoid()
        picture.paste(rows([F.interpolate(alphas[:, None], 64, mode="bilinear")], zoom=1), (170, 72 * row))
        ImageDraw.Draw(picture).text((4, 72 * row + 26), run.name.replace("-", " "), "black", font_size=13)
    picture.convert("L").save(out / "ablations.png")


if __name__ == "__main__":
    options = arguments(__doc__, [*SETTINGS, *PATCHES], None)
    for case in options.cases:
        name, _, seed = case.partition(":")
        with ExitStack() as patches:
            for target in PATCHES.get(name, []):
                patches.enter_context(patch.object(*target))
            learn = sn.learner("shapes", seed=int(seed or 0), proposals="regions", **SETTINGS.get(name, {}))
            with learn.no_bar(), learn.no_logging():
                fit(learn, epochs=2)
            model, test = learn.model.cpu(), learn.test_images.sample(200)
            report_quality(f"without {case}", model, test)
            keep(model, test, options.out / f"without-{case.replace(':', '-')}")
    sheet(options.out)
