"""`scae train` with default settings on real images whose instances are known, beside finders that learn nothing.

python benchmarks/instances.py FOLDER ... --judge FILE [--minutes M]

Each folder holds images/, masks/ and kinds.json. The judge is a module with `score(folder, find)`,
`finder(run, refine=...)` and `components(folder)`, which is the best of three simple finders.
"""

import argparse
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

from common import report

import scae_nb as sn


def train(images: Path, run: Path, minutes: float) -> dict[str, float]:
    """The seconds and the peak memory of one run."""
    start = time.monotonic()
    command = [sys.executable, "-m", "scae_nb", "train", images, "--minutes", str(minutes), "--out", run]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"Training on {images} failed.")
    return {"seconds": time.monotonic() - start, "peak_mb": usage.ru_maxrss / 1000}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--judge", required=True)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args()
    judge = runpy.run_path(options.judge)
    for folder in options.folders:
        run = options.out / f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
        cost = train(folder / "images", run, options.minutes)
        model = sn.load(run)
        report(
            folder.name,
            **judge["score"](folder, judge["finder"](run)),
            raw_f1=judge["score"](folder, judge["finder"](run, refine=0))["f1"],
            no_learning_f1=judge["components"](folder)["f1"],
            vocabulary=int(model.templates.active.sum()),
            steps=int(getattr(model.encoder, "practice", 0)),
            **cost,
        )
