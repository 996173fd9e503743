"""Every timing: training and prediction for each model family, in Python, on the command line and in the widgets.

python benchmarks/speed.py [SECTION ...] [--yardstick FILE ...] [--out FILE]

It runs on a GPU where there is one. Each yardstick defines `MODELS` and `training_step(name, device)`, and is timed in
turns with ours, in one process. The sections that were run replace their tables in `--out`, which the site shows.
"""

import argparse
import json
import platform
import runpy
import tempfile
from pathlib import Path

import renderer
import speed_commands
import speed_sizes
import speed_steps
import torch
from common import DEVICE, report
from fastprogress import fastprogress

SECTIONS = {
    "paper": speed_steps.paper,
    "steps": speed_steps.steps,
    "overhead": speed_steps.overhead,
    "routing": speed_steps.routing,
    "renderer": renderer.rows,
    "scae": speed_sizes.scae,
    "tenfold": speed_sizes.tenfold,
    "networks": speed_sizes.networks,
    "widgets": speed_sizes.widgets,
    "start": speed_commands.start,
    "files": speed_commands.files,
    "commands": speed_commands.commands,
    "shapes": speed_commands.shapes,
}


def hardware() -> str:
    if DEVICE == "cuda":
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.processor())
    return f"{name}, {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--yardstick", type=Path, action="append", default=[])
    parser.add_argument("--compile", action="store_true", help="on a GPU, also time the steps under torch.compile")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / f"nbs/guides/speed_{DEVICE}.json")
    options = parser.parse_args()
    options.yardsticks = {path.stem: runpy.run_path(str(path)) for path in options.yardstick}
    fastprogress.NO_BAR = True
    for section in options.sections:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            options.scratch = Path(folder)
            rows = [report(what, **figures) for what, figures in SECTIONS[section](options)]
        tables = json.loads(options.out.read_text()) if options.out.exists() else {}
        tables[section] = {"hardware": hardware(), "torch": torch.__version__.partition("+")[0], "rows": rows}
        options.out.write_text(json.dumps(tables, indent=1, ensure_ascii=False) + "\n")
