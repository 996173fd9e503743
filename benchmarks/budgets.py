"""How long `scae train` takes for the minutes that it is given, and its memory before the first step.

python benchmarks/budgets.py SOURCE --minutes M [--model NAME] [--set KEY=VALUE]

Seconds are counted from the end of the imports. Run it twice on a new machine: the first run compiles the kernels.
"""

import argparse
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import report

from scae_nb.models.scoring import evaluate_run
from scae_nb.training import runs
from scae_nb.ui.cli import _setting

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--model", default="scae")
    parser.add_argument("--set", action="append", default=[])
    options, fit, before = parser.parse_args(), runs.fit, {}

    def measured_fit(*arguments, **more):
        before["gigabytes_before"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        before["seconds_before"] = time.monotonic() - start
        fit(*arguments, **more)
        before["seconds_fitted"] = time.monotonic() - start

    runs.fit, settings = measured_fit, dict(map(_setting, options.set))
    with TemporaryDirectory() as folder:
        start = time.monotonic()
        learn = runs.train(options.source, Path(folder), model=options.model, minutes=options.minutes, **settings)
        seconds = time.monotonic() - start
        scores = evaluate_run(Path(folder), None, None, None)
        report(options.model, asked=60 * options.minutes, seconds=seconds, **before, steps=learn.train_iter, **scores)
