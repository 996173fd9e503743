"""Object capsules: classes without labels, and owners against the truth.

python benchmarks/objects.py [CASE ...] [--minutes M]

A case may end in `:SEED`. `mnist` is also scored on test digits that were turned and scaled, and on rows of them. The
cases that start with `mnist-` try other stages.
$SCAE_DATA must hold MNIST/raw and FashionMNIST/raw.
"""

import statistics
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from common import arguments, keep, report, report_quality, trained
from digit_rows import row_scores
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import scae_nb as sn
from scae_nb.analysis.metrics import object_presence
from scae_nb.analysis.object_scores import kind_scores
from scae_nb.data.splits import splits
from scae_nb.data.synthetic.composites import Composites
from scae_nb.data.synthetic.constellations import constellations, point_error
from scae_nb.scae.objects.discovery import RigidObjects, discover
from scae_nb.scae.objects.sets import PartSet
from scae_nb.scae.poses import compose_pose
from scae_nb.scae.proposals.infer_settings import BY_VOTES

CLASSES = {
    "mnist": {},
    "fashion-mnist": {"model": "scae-fashion"},
    "mnist-rigid": {"object_stage": "rigid", "contrast_weight": 0, "n_votes": 6, "n_objects": 10, "n_affine": 8},
    "mnist-paper": {"model": "scae-paper"},
}
COMPOSITES = {  # the scenes' options, and the model's settings
    "composites": ({}, {}),
    "composites-five": ({"objects": (1, 5)}, {}),
    "composites-signs": ({"family": "signs", "vocabulary": 7}, {"repeats": False}),
    "composites-fixed": ({"unique": True}, {"binding": "fixed", "repeats": False}),
    "composites-hough": ({}, BY_VOTES | {"n_classes": 4, "batch_size": 32}),
}
SKIES = {"constellations": 0.0, "constellations-noisy": 0.01}


def presence(model: sn.SCAE, images: torch.Tensor) -> torch.Tensor:
    return object_presence(model, sn.read_images(images, like=model), refine=0)


def turned(images: torch.Tensor) -> torch.Tensor:
    """Each image turned by up to 20° and scaled by 0.8 to 1.2."""
    turn, zoom = 2 * torch.rand(2, len(images), generator=torch.Generator().manual_seed(0)) - 1
    poses = compose_pose(
        torch.zeros(len(images), 2), 1 / (1 + 0.2 * zoom[:, None].expand(-1, 2)), (20 * turn).deg2rad()
    )
    return F.grid_sample(images, F.affine_grid(poses, images.shape, align_corners=False), align_corners=False)


def labelled(name: str) -> list[tuple[torch.Tensor, list[str]]]:
    return [(torch.stack(list(each)), list(map(each.label, range(len(each))))) for each in splits(name, {})]


def classes(case: str, seed: int, minutes: float, run: Path) -> None:
    name = case if case == "fashion-mnist" else "mnist"
    learn = trained(name, minutes, seed=seed, **{"model": "scae-mnist"} | CLASSES[case])
    model, ((train, names), (test, truth)) = learn.model.cpu().eval(), labelled(name)
    keep(model, learn.test_images, run)
    if case == "mnist-rigid":  # whose search is slow, and whose result is not close
        train, names, test, truth = train[:2000], names[:2000], test[:2000], truth[:2000]
    seen = presence(model, train), names
    figures = kind_scores(seen, (presence(model, test), truth)) | sn.evaluate(model, test[:1000])
    if case == "mnist":
        figures["turned_cluster_accuracy"] = kind_scores(seen, (presence(model, turned(test)), truth))[
            "cluster_accuracy"
        ]
    if case == "mnist":
        figures |= row_scores(model, seen, test, truth)
    report(case, seed=seed, minutes=minutes, threads=torch.get_num_threads(), steps=learn.train_iter, **figures)


def pixels() -> None:
    report("mnist-pixels", **kind_scores(*((images.flatten(1), names) for images, names in labelled("mnist"))))


def composites(case: str, seed: int, minutes: float, run: Path) -> None:
    options, settings = COMPOSITES[case]
    model = trained(Composites(8000, **options), minutes, seed=seed, n_objects=12, **settings).model.cpu()
    test = Composites(500, seed=1, **options)
    truths = [test.truth(index) for index in range(len(test))]
    near = [KMeans(len(each.owners.unique()), n_init=5).fit_predict(each.poses[..., 2]) for each in truths]
    nearness = statistics.mean(adjusted_rand_score(each.owners, groups) for each, groups in zip(truths, near))
    report_quality(case, model, test, minutes=minutes, nearness_ari=nearness)
    keep(model, test, run)


def skies(case: str, seed: int, minutes: float, run: Path) -> None:
    torch.manual_seed(seed)
    config = sn.SCAEConfig(n_affine=11, n_templates=1, n_objects=6, n_votes=5, object_features=False, repeats=False)
    capsules, start, step = RigidObjects(config), time.monotonic(), 0
    optimizer = torch.optim.Adam(capsules.parameters())
    while (spent := (time.monotonic() - start) / (60 * minutes)) < 1:
        upkeep = step % 50 == 0 and spent < 0.8
        sky = constellations(192 if upkeep else 16, seed=step + 1, noise=SKIES[case])
        parts, step = PartSet.of_points(sky.points, sky.presence), step + 1
        if upkeep:
            discover(capsules.layouts, parts, config)
        optimizer.param_groups[0]["lr"] = 2e-3 * (1 - spent)
        optimizer.zero_grad()
        sum(capsules(parts).terms.values()).backward()
        optimizer.step()
    test, capsules = constellations(2000, seed=0, noise=SKIES[case]), capsules.eval().requires_grad_(False)
    owners = [capsules(PartSet.of_points(*each)).objects.owner for each in zip(*(part.split(100) for part in test[:2]))]
    report(case, seed=seed, minutes=minutes, steps=step, point_error=point_error(torch.cat(owners), test))


if __name__ == "__main__":
    jobs = dict.fromkeys(CLASSES, classes) | dict.fromkeys(COMPOSITES, composites) | dict.fromkeys(SKIES, skies)
    options = arguments(__doc__, [*jobs, "mnist-pixels"], 3)
    for case in options.cases:
        name, _, seed = case.partition(":")
        if name == "mnist-pixels":
            pixels()
        else:
            jobs[name](name, int(seed or 0), options.minutes, options.out / case.replace(":", "-"))
