"""Rows of two to four digits, some touching: is each its own object, of the right kind? See objects.py."""

import statistics

import numpy as np
import torch
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import scae_nb as sn

GAPS = -1, 4  # pixels between neighbours' inked columns: a third of the pairs have none, or overlap
INK = 0.5  # the least brightness of an inked pixel


def digit_rows(images: torch.Tensor, labels: list[str], n: int):
    """Images, each with the digit that every inked pixel belongs to, or -1, and the digits' labels."""
    rng = np.random.default_rng(0)
    for _ in range(n):
        chosen = rng.choice(len(images), rng.integers(2, 5), replace=False)
        layers, left = torch.zeros(len(chosen), 32, 112), 4
        for layer, index in zip(layers, chosen):
            columns = (images[index, 0].amax(0) > INK).nonzero()[:, 0]
            digit = images[index, 0, :, columns[0] : columns[-1] + 1]
            top = rng.integers(5)
            layer[top : top + 28, left : left + digit.shape[1]] = digit
            right = left + digit.shape[1]
            left = right + rng.integers(*GAPS, endpoint=True)
        image, owner = layers[..., : right + 4].max(0)
        yield image[None], owner.where(image > INK, -1), [labels[index] for index in chosen]


def names_of_kinds(model: sn.SCAE, presence: torch.Tensor, labels: list[str]) -> dict[int, str]:
    """The class that each kind is matched with, on the training split."""
    classes, index = np.unique(labels, return_inverse=True)
    counts = np.zeros((model.config.n_classes, len(classes)))
    np.add.at(counts, (presence.argmax(1).numpy() % model.config.n_classes, index), 1)
    return {kind: classes[each] for kind, each in zip(*linear_sum_assignment(counts, maximize=True))}


def row_scores(model: sn.SCAE, seen, images: torch.Tensor, labels: list[str], n: int = 500) -> dict[str, float]:
    """The model's scores, and those of connected components, which have no kinds."""
    names, scores = names_of_kinds(model, *seen), []
    for image, truth, classes in digit_rows(images, labels, n):
        scene = model.parse(image[None])
        objects, inked = scene.objects, truth >= 0
        digit, part = truth[inked], model.segment(scene)[0][inked]
        drawn = scene.foreground[0, part] & (part >= 0)
        owner = objects.owner[0, part].where(drawn, -1)

        own = [int(owner[digit == each].mode().values) for each in range(len(classes))]
        apart = sorted(own) == (objects.presence[0] > 0.5).nonzero()[:, 0].tolist()
        named = [names[int(objects.kind[0, each])] for each in own] == classes
        shown = part[drawn].unique().tolist()
        of_parts = [int(digit[part == each].mode().values) for each in shown]
        found = [int(objects.owner[0, each]) if objects.owner[0, each] >= 0 else -1 - each for each in shown]
        components = ndimage.label(inked, np.ones((3, 3)))[0][inked]
        pairs = set(zip(digit.tolist(), components.tolist()))
        scores.append(
            {
                "rows_right": apart and named,
                "rows_apart": apart,
                "rows_owner_ari": adjusted_rand_score(of_parts, found),
                "rows_pixel_ari": adjusted_rand_score(digit, owner),
                "rows_apart_components": len(pairs) == len(classes) == components.max(),
                "rows_pixel_ari_components": adjusted_rand_score(digit, components),
            }
        )
    return {name: statistics.fmean(each[name] for each in scores) for name in scores[0]}
