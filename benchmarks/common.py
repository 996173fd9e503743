"""What the benchmarks share."""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch


def wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def median_ms(steps: dict[str, Callable[[], object]], device: str = "cpu", repeats: int = 7) -> dict[str, float]:
    """Each step's median time. The steps take turns, so that a slow spell of the machine hits them all."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(2 + repeats):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            wait(device)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(values[2:]) for name, values in times.items()}


def report(what: str, **figures: Any) -> None:
    """Print one result as a line of JSON."""
    rounded = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({"what": what, **rounded}), flush=True)
