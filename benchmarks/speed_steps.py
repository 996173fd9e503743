"""Whole training steps through `learner`, beside the yardsticks, and what a run spends outside them. See speed.py."""

import os
import statistics
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import torch
from common import DEVICE, Intrude, median_ms, one_step, peak_mb, step_ms

import scae_nb as sn
from scae_nb.capsnet.routing import ClassCapsules, squash
from scae_nb.data.splits import splits
from scae_nb.training.replay import QuickLearner
from scae_nb.training.runs import train


def digits(steps: int, batch: int = 128, labelled: bool = False):
    """Enough MNIST digits for this many steps, with those that `learner` holds out."""
    n = steps * batch + min(steps * batch // 9 + 1, 1000)
    images = splits("mnist", {})[0]
    pixels = images.take(range(n))
    return [(image, int(images.label(i))) for i, image in enumerate(pixels)] if labelled else torch.stack(pixels)


def beside(learn, name: str, options) -> dict:
    others = {
        key: each["training_step"](name, DEVICE) for key, each in options.yardsticks.items() if name in each["MODELS"]
    }
    ours, theirs = [], []
    for _ in range(5):
        ours.append(step_ms(learn))
        theirs.append(median_ms(others, DEVICE, 30 if DEVICE == "cuda" else 2))
    figures = {"ms": statistics.median(ours), "MB": peak_mb(one_step(learn))}
    for key, step in others.items():
        ms = statistics.median(each[key] for each in theirs)
        figures |= {f"{key} ms": ms, f"{key} ratio": ms / figures["ms"], f"{key} MB": peak_mb(step)}
    return figures


def paper(options):
    n = 100 if DEVICE == "cuda" else 10
    for more in [{}, {"compile": True}][: 1 + options.compile]:
        note = ", compiled" * bool(more)
        learn = sn.learner(digits(n), "scae-paper", seed=0, **more)
        yield f"scae-paper, its first steps{note}", beside(learn, "scae", options)
        with learn.no_bar(), learn.no_logging():
            learn.fit(max(200 // n - 5, 1))
        yield f"scae-paper, after 200 steps or more{note}", beside(learn, "scae", options)
        if DEVICE == "cuda" and not more:
            yield "scae-paper, without replay", beside(learn.add_cb(Intrude()), "scae", options)


def steps(options):
    n = 100 if DEVICE == "cuda" else 10
    for more in [{}, {"compile": True}][: 1 + options.compile]:
        note = ", compiled" * bool(more)
        for name, batch in ("capsnet", 64), ("p4cnn", 128):
            for bfloat16 in (None, False)[: 2 - bool(more)]:
                learn = sn.learner(digits(2 * n, batch, True), name, batch_size=batch, bfloat16=bfloat16, **more)
                yield (
                    f"{name}, {'bfloat16' if hasattr(learn, 'use_bfloat16') else 'float32'}{note}",
                    beside(learn, name, options),
                )


def overhead(options):
    """The share of a fit that is not forward, backward or optimiser: loading, callbacks, metrics and checkpoints."""
    photos, spent, depth = Path(os.environ.get("SCAE_DATA", "data"), "cifar10-jpeg"), {}, []

    def timed(name):
        def method(learn, *arguments):
            start, inside = time.perf_counter(), "_do_one_batch" in depth
            depth.append(name)
            try:
                return real(learn, *arguments)
            finally:
                depth.pop()
                if name == "_do_fit" or (learn.training and (inside or name != "_call_one")):
                    spent[name] = spent.get(name, 0) + time.perf_counter() - start

        real = getattr(QuickLearner, name)
        return patch.object(QuickLearner, name, method)

    for source in ("mnist", photos):
        for name in ("scae", "capsnet-lite", "p4cnn"):
            spent.clear()
            minutes = 2 if name == "scae" else 1  # an SCAE's default; the others' is longer still
            with (
                timed("_do_fit"),
                timed("_do_one_batch"),
                timed("_call_one"),
                redirect_stdout(StringIO()),
                redirect_stderr(StringIO()),
            ):
                learn = train(str(source), options.scratch / f"{name}-{Path(source).name}", model=name, minutes=minutes)
            share = 1 - (spent["_do_one_batch"] - spent["_call_one"]) / spent["_do_fit"]
            yield (
                f"{name}, {Path(source).name}",
                {"minutes": minutes, "seconds of fit": spent["_do_fit"], "steps": learn.train_iter, "share": share},
            )


def routing(options):
    layer, capsules = (
        ClassCapsules(1152, 100).to(DEVICE),
        squash(torch.randn(64, 1152, 8, device=DEVICE)).requires_grad_(),
    )

    def textbook() -> None:
        votes = torch.einsum("bnd,jdne->bjne", capsules, layer.transforms)
        logits = torch.zeros_like(votes[..., :1])
        for _ in range(2):
            classes = squash((logits.softmax(1) * votes.detach()).sum(2, keepdim=True))
            logits = logits + (classes * votes.detach()).sum(3, keepdim=True)
        squash((logits.softmax(1) * votes).sum(2)).sum().backward()

    ours, theirs = peak_mb(lambda: layer(capsules).sum().backward()), peak_mb(textbook)
    yield (
        "64 images, 1,152 capsules to 100 classes",
        {"MB": ours, "holding the votes, MB": theirs, "share": ours / theirs},
    )
