"""Training steps of `capsnet` and `p4cnn` through `learner`, and the memory that routing takes.

python benchmarks/classifier_speed.py [--yardstick FILE ...]

Each FILE defines `MODELS` and `training_step(name, device)`. Its steps are timed in turns with ours, in one process.
"""

import argparse
import runpy
import statistics
from pathlib import Path

import torch
from common import Stopwatch, median_ms, peak_mb, report

import scae_nb as sn
from scae_nb.capsnet.routing import ClassCapsules, squash

STEPS, BATCHES = 20, {"capsnet": 64, "p4cnn": 128}


def steps(name: str, batch: int, bfloat16: bool | None, yardsticks: list[Path]) -> None:
    examples = [(torch.rand(1, 28, 28), index % 10) for index in range(batch * STEPS * 10 // 9 + 1)]
    learn, watch = sn.learner(examples, name, batch_size=batch, bfloat16=bfloat16), Stopwatch()
    device, others = learn.dls.device.type, {path.stem: runpy.run_path(str(path)) for path in yardsticks}
    others = {key: each["training_step"](name, device) for key, each in others.items() if name in each["MODELS"]}
    ours, theirs = [], []
    for _ in range(3):
        with learn.no_bar(), learn.no_logging():
            learn.fit(1, cbs=watch)
        ours += watch.steps_ms()
        theirs.append(median_ms(others, device, 3))
    figures = {"step_ms": statistics.median(ours)}
    for key in others:
        figures[f"{key}_ms"] = statistics.median(each[key] for each in theirs)
        figures[f"{key}_ratio"] = figures[f"{key}_ms"] / figures["step_ms"]
    report(f"{name}, {device}", bfloat16=hasattr(learn, "use_bfloat16"), **figures)


def routing_memory() -> None:
    layer, capsules = ClassCapsules(1152, 100), squash(torch.randn(64, 1152, 8)).requires_grad_()

    def textbook() -> None:
        votes = torch.einsum("bnd,jdne->bjne", capsules, layer.transforms)
        logits = torch.zeros_like(votes[..., :1])
        for _ in range(2):
            classes = squash((logits.softmax(1) * votes.detach()).sum(2, keepdim=True))
            logits = logits + (classes * votes.detach()).sum(3, keepdim=True)
        squash((logits.softmax(1) * votes).sum(2)).sum().backward()

    ours, theirs = peak_mb(lambda: layer(capsules).sum().backward()), peak_mb(textbook)
    report("routing to 100 classes", peak_mb=ours, textbook_mb=theirs, share=ours / theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yardstick", type=Path, action="append", default=[])
    for name, batch in BATCHES.items():
        for bfloat16 in (None, False):
            steps(name, batch, bfloat16, parser.parse_args().yardstick)
    routing_memory()
