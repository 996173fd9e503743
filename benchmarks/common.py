"""What the benchmarks share."""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from fastai.callback.core import Callback
from fastai.learner import Learner

import scae_nb as sn
from scae_nb.models.build import family_of
from scae_nb.models.report import save_pictures
from scae_nb.training.runs import fit

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def median_ms(
    steps: dict[str, Callable[[], object]], device: str = "cpu", repeats: int = 7, warm: int = 2
) -> dict[str, float]:
    """Each step's median time. The steps take turns, so that a slow spell of the machine hits them all."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(warm + repeats):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            wait(device)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[warm:]) for name, values in times.items()}


class Stopwatch(Callback):
    """The mean time of an epoch's steps after the third, loading and callbacks included."""

    order, run_valid = 100, False

    def after_batch(self) -> None:
        if self.iter in (2, self.n_iter - 1):
            wait(DEVICE)
            self.start = time.perf_counter() if self.iter == 2 else self.start
            self.ms = 1000 * (time.perf_counter() - self.start) / (self.n_iter - 3)


class Intrude(Callback):
    """Make the learner take fastai's own step."""

    def after_loss(self) -> None:
        assert not self.replay


def step_ms(learn: Learner) -> float:
    """A step's time in the last epoch of a fit. On a GPU an earlier one records the graphs and fills the cache."""
    with learn.no_bar(), learn.no_logging():
        learn.fit(1 + (DEVICE == "cuda"), cbs=(watch := Stopwatch()))
    return watch.ms


def one_step(learn: Learner) -> Callable[[], None]:
    """Forward, backward and the optimiser on one of a learner's batches, without a graph, to measure memory by."""
    batch, n = [each.to(DEVICE) for each in learn.dls.train.one_batch()], learn.dls.n_inp

    def step() -> None:
        learn.model.train().mixed = hasattr(learn, "use_bfloat16")
        learn.loss_of[2](learn.model(*batch[:n]), batch[:n], batch[n:]).backward()
        learn.opt.step()
        learn.opt.zero_grad()
        learn.model.mixed = False

    return step


def peak_mb(run: Callable[[], object]) -> float:
    """The most tensor memory that `run` holds at once. The kernels allocate nothing of their own."""
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns()))) / 1e6


def report(what: str, **figures: Any) -> dict[str, Any]:
    """Print one result as a line of JSON, and return it."""
    rounded = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({"what": what, **rounded}), flush=True)
    return {"what": what, **rounded}


def trained(source: Any, minutes: float, **settings: Any) -> Learner:
    """A learner after `minutes` on the schedule that `scae train` uses."""
    learn = sn.learner(source, **{"seed": 0} | settings)
    with learn.no_bar(), learn.no_logging():
        fit(learn, seconds=60 * minutes)
    return learn


def report_quality(what: str, model: sn.SCAE, images: Any, masks: Any = None, **more: Any) -> None:
    """A model's metrics with its default refinement, and under `raw_` names without it."""
    raw = {f"raw_{name}": value for name, value in sn.evaluate(model, images, 0, masks).items()}
    report(what, threads=torch.get_num_threads(), **sn.evaluate(model, images, masks=masks), **raw, **more)


def arguments(doc: str | None, cases: Iterable[str], minutes: float) -> argparse.Namespace:
    """The options of a benchmark that trains: which cases, for how long, and where models and pictures go."""
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--minutes", type=float, default=minutes)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--proposals", help="for shapes.py; by default they follow from the data")
    return parser.parse_args()


def keep(model: Any, images: Any, run: Path) -> None:
    """Save a model with its pictures."""
    sn.save(model, run)
    save_pictures(family_of(model).pictures(sn.read_images(images, like=model)), run)
