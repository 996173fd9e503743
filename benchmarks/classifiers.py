"""Train classifiers and GANs as `scae train` does, and score the last epoch on the test split.

python benchmarks/classifiers.py SOURCE MODEL... [--minutes M | --epochs N | --steps N] [--test N] [--set KEY=JSON]
"""

import argparse
import json
import time
from pathlib import Path

import torch
from common import report
from fastprogress import fastprogress

import scae_nb as sn
from scae_nb.training.runs import fit, train

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--steps", type=int, help="one pass over as many images as that takes")
    parser.add_argument("--test", type=int, default=10**6, help="the most test images to score")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args()
    fastprogress.NO_BAR = True
    settings = {key: json.loads(value) for key, value in (each.split("=") for each in options.set)}
    length = {key: value for key in ("minutes", "epochs") if (value := getattr(options, key))}
    for name in options.models:
        start = time.monotonic()
        if options.steps:
            whole = sn.learner(options.source, name, **{"seed": 0} | settings)
            seen = whole.train_images.sample(options.steps * whole.recipe.batch_size)
            learn = type(whole)(whole.family, seen, whole.test_images.sample(16), whole.recipe)
            with learn.no_bar(), learn.no_logging():
                fit(learn, epochs=1)
        else:
            run = options.out / f"{Path(options.source).name}-{name}-{time.strftime('%Y%m%d-%H%M%S')}"
            whole = learn = train(options.source, run, model=name, **length | settings)
        figures = {"seconds": round(time.monotonic() - start), "steps": learn.train_iter}
        scores = sn.evaluate(learn.model, whole.test_images.sample(options.test), train=whole.train_images)
        report(f"{name} on {options.source}", threads=torch.get_num_threads(), **figures, **scores)
