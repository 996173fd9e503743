"""A whole training step through `learner`: 40 parts, 11 x 11 templates, 40 x 40 mono, batch 128.

python benchmarks/step.py [--yardstick FILE]

FILE defines `training_step("scae", device)`, the textbook step. It is timed in turns with ours, in one process.
"""

import argparse
import runpy
import statistics

import torch
from common import Stopwatch, median_ms, report

import scae_nb as sn

BATCH, STEPS = 128, 12


def main(yardstick: str | None) -> None:
    torch.manual_seed(0)
    n = BATCH * STEPS * 10 // 9 + 1
    sources = {
        "shapes": torch.stack(list(sn.shapes(n, "mono", sides=(40, 40)))),
        "noise": torch.rand(n, 1, 40, 40),  # the worst case: every capsule claims a large part
    }
    for name, images in sources.items():
        for binding in ("select", "fixed"):
            learn = sn.learner(images, n_affine=40, n_templates=40, template_size=11, batch_size=BATCH, binding=binding)
            device, watch, ours, theirs = learn.dls.device.type, Stopwatch(), [], []
            textbook = runpy.run_path(yardstick)["training_step"]("scae", device) if yardstick else None
            for _ in range(2):
                with learn.no_bar(), learn.no_logging():
                    learn.fit(1, cbs=watch)
                ours += watch.steps_ms()
                theirs += median_ms({"": textbook}, device, 3).values() if textbook else []
            figures = {"step_ms": statistics.median(ours)}
            if theirs:
                figures |= {
                    "yardstick_ms": statistics.median(theirs),
                    "speedup": statistics.median(theirs) / figures["step_ms"],
                }
            report(f"{name}, {binding} binding, {device}", **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yardstick")
    main(parser.parse_args().yardstick)
