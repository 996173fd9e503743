"""Recovered poses against the true ones, for a model trained on shapes. `shapes.py` reports these."""

import math
from collections import defaultdict
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import scae_nb as sn
from scae_nb.data.synthetic.shapes import Shapes
from scae_nb.scae.poses import compose_pose


def square(pose: Tensor) -> Tensor:
    return torch.cat([pose, torch.tensor([0.0, 0, 1]).expand(*pose.shape[:-2], 1, 3)], -2)


def symmetries(outline: Tensor) -> Tensor:
    """The turns and mirrorings, in steps of 3°, that map an outline onto itself."""
    angle, flip = torch.cartesian_prod(torch.arange(120) * math.tau / 120, torch.tensor([1.0, -1])).T
    maps = compose_pose(torch.zeros(240, 2), torch.ones(240, 2), angle, flip)
    grid = F.affine_grid(maps, [240, 1, *outline.shape], align_corners=False)
    moved = F.grid_sample(outline.float().expand(240, 1, -1, -1), grid, align_corners=False)[:, 0] > 0.5
    return square(maps[(moved & outline).sum((1, 2)) > 0.965 * (moved | outline).sum((1, 2))])


def pairs(model: sn.SCAE, scenes: Shapes, refine: int | None) -> Iterator[tuple[int, Tensor, int, Tensor]]:
    """Each true object's shape and pose, with the template and pose of the capsule that shows most on it."""
    for indices, images, mask in scenes.batches():
        scene = model.parse(images, mask, refine)
        for row, (truth, segments) in enumerate(zip(map(scenes.truth, indices), model.segment(scene))):
            for number, (shape, pose) in enumerate(zip(truth.shapes.tolist(), truth.poses)):
                capsule = segments[(truth.instances == number).nonzero(as_tuple=True)].mode().values
                yield (
                    shape,
                    square(pose),
                    int(scene.parts.template[row, capsule]),
                    square(scene.parts.pose[row, capsule]),
                )


def alignment(samples: Tensor, group: Tensor) -> Tensor:
    """The one map from a shape's frame to its template's that most samples agree on, up to the shape's symmetry."""
    options = samples[:, None] @ group
    distances, nearest = (samples[:, None, None] - options).flatten(3).norm(dim=3).min(2)
    typical = distances.median(1).values.argmin()
    return options[torch.arange(len(samples)), nearest[typical]].median(0).values


def pose_errors(model: sn.SCAE, train: Shapes, test: Shapes, refine: int | None = None) -> dict[str, float]:
    """Alignments are fitted on `train`, one for each template. A wrong template counts as wrong in every way."""
    groups, seen = [symmetries(outline) for outline in train.outlines], defaultdict(lambda: defaultdict(list))
    for shape, truth, template, pose in pairs(model, train, refine):
        seen[template][shape].append(pose.inverse() @ truth)
    fitted = {}
    for template, by_shape in seen.items():
        shape = max(by_shape, key=lambda each: len(by_shape[each]))
        fitted[template, shape] = alignment(torch.stack(by_shape[shape]), groups[shape])

    shifts, turns, flips = [], [], []
    for shape, truth, template, pose in pairs(model, test, refine):
        shift, turn, right = math.inf, 180.0, False
        if (template, shape) in fitted:
            found = pose @ fitted[template, shape]
            errors = (truth.inverse() @ found @ groups[shape])[:, :2, :2]
            shift, errors = float((found - truth)[:2, 2].norm()), errors[errors.det() > 0]
            if right := len(errors) > 0:
                angles = torch.atan2(errors[:, 1, 0] - errors[:, 0, 1], errors[:, 0, 0] + errors[:, 1, 1])
                turn = math.degrees(angles.abs().min())
        shifts.append(shift)
        turns.append(turn)
        if (groups[shape].det() > 0).all():
            flips.append(right)
    shift, turn = (torch.tensor(each).median().item() for each in (shifts, turns))
    return {"median_pixels": shift, "median_degrees": turn, "flips_right": sum(flips) / len(flips)}
