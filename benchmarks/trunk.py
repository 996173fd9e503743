"""Does a p4m trunk help the SCAE? The default RGB shapes with each trunk, for the same time.

python benchmarks/trunk.py [plain|p4m ...] [--minutes M]

The p4m trunk gives tokens that do not change when the image is turned or mirrored. It also gives each template a
score in each of the eight orientations, which is added to the search's score for the nearest angle and flip.
"""

from contextlib import ExitStack
from unittest.mock import patch

import torch
import torch.nn.functional as F
from common import arguments, report_quality, trained
from torch import nn

from scae_nb.gconv.layers import GroupConv, LiftingConv
from scae_nb.scae.proposals import regions

_ENCODE, _MOST_TEMPLATES = regions.Regions.forward, 32


class P4mTrunk(nn.Module):
    def __init__(self, channels, width):
        super().__init__()
        narrow = width // 4
        self.layers = nn.ModuleList(
            [LiftingConv(channels, narrow // 2, 3, "p4m", 2, 1), GroupConv(narrow // 2, narrow, 3, "p4m", 2, 1)]
            + [GroupConv(narrow, narrow, 3, "p4m", 1, 1)]
        )
        self.describe, self.vote = nn.Linear(2 * narrow, width), GroupConv(narrow, _MOST_TEMPLATES, 1, "p4m")

    def forward(self, pixels, mask, places):
        more = (0, -mask.shape[2] % 4, 0, -mask.shape[1] % 4)
        maps, mask = F.pad(pixels, more), F.pad(mask, more)[:, None, None]
        for layer in self.layers:
            mask = mask[..., :: layer.stride, :: layer.stride]
            maps = layer(maps).relu() * mask
        grid = places / places.new_tensor(maps.shape[:2:-1]) / 2 - 1
        local = F.grid_sample(maps.flatten(1, 2), grid[:, None], align_corners=False).unflatten(1, (-1, 8))
        self.votes = self.vote(local)[:, :, :, 0].permute(0, 3, 1, 2)
        both = torch.cat([local[:, :, :, 0], (maps.sum((3, 4)) / mask.sum((3, 4)))[..., None]], 3)
        tokens = self.describe(torch.cat([both.amax(2), both.mean(2)], 1).mT)
        return tokens[:, :-1], tokens[:, -1:]


def with_votes(self, *inputs):
    tokens = _ENCODE(self, *inputs)
    reading = tokens.reading
    votes, (templates, _, angles) = vars(self.trunk).pop("votes"), reading.scores.shape[2:]
    turns = -(4 * torch.arange(angles) / angles).round().long() % 4  # angles run clockwise, and elements do not
    scores = reading.scores + votes[:, :, :templates, torch.stack([turns, 4 + turns])]
    return tokens._replace(reading=reading._replace(scores=scores))


if __name__ == "__main__":
    options = arguments(__doc__, ["plain", "p4m"], 0.75)
    for case in options.cases:
        with ExitStack() as patches:
            if case == "p4m":
                patches.enter_context(patch.object(regions, "features_at", lambda trunk, *inputs: trunk(*inputs)))
                patches.enter_context(patch.object(regions.Regions, "forward", with_votes))
            trunk = P4mTrunk if case == "p4m" else "conv"
            trained("shapes", 0.01, trunk=trunk)  # compiles the kernels
            learn = trained("shapes", options.minutes, trunk=trunk)
            report_quality(f"{case} trunk", learn.model.cpu(), learn.test_images.sample(200), steps=learn.train_iter)
