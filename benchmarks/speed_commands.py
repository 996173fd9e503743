"""The command line, from the start of its process to the end. See speed.py."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import DEVICE

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture
from scae_nb.models.saving import PRETRAINED

SCAE = [sys.executable, "-m", "scae_nb"]
# A child inherits the peak memory of the process that it was forked from, so a small one starts each command.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*command, repeats: int = 1) -> dict:
    """A command's median time, and its peak resident memory."""
    done = [
        subprocess.run([sys.executable, "-c", _WATCH, *map(str, command)], capture_output=True, text=True)
        for _ in range(repeats)
    ]
    if done[0].returncode:
        sys.exit(done[0].stderr)
    seconds, peaks = zip(*(map(float, each.stdout.split()) for each in done))
    return {"seconds": statistics.median(seconds), "MB": max(peaks) / (1e6 if sys.platform == "darwin" else 1e3)}


def folder_of(images, folder: Path, n: int, suffix: str = "png") -> Path:
    """`n` files in two class folders, made of these images over and over."""
    pictures = [as_picture(image) for image in images]
    for index in range(n):
        (folder / str(index % 2)).mkdir(parents=True, exist_ok=True)
        pictures[index % len(pictures)].save(folder / f"{index % 2}/{index:05}.{suffix}")
    return folder


def start(options):
    as_picture(sn.read_images("composites")[0]).save(image := options.scratch / "one.png")
    sn.save(sn.build("p4cnn"), options.scratch / "p4cnn")
    run(*SCAE, "predict", PRETRAINED, image)  # fills the kernels' cache
    yield "import torch", run(sys.executable, "-c", "import torch", repeats=5)
    yield "scae --help", run(*SCAE, "--help", repeats=5)
    yield "scae predict, one image, an SCAE with objects", run(*SCAE, "predict", PRETRAINED, image, repeats=5)
    yield "scae predict, one image, p4cnn", run(*SCAE, "predict", options.scratch / "p4cnn", image, repeats=5)


def files(options):
    """10,000 PNG files, against the model on the same images as ready batches."""
    digits = folder_of(sn.read_images("mnist").sample(1000), options.scratch / "digits", 10_000)
    scae = sn.learner("mnist", seed=0).model.cpu().eval()
    for what, model, more in (
        ("scae", scae, {}),
        ("scae, refine 0", scae, {"refine": 0}),
        ("p4cnn", sn.build("p4cnn"), {}),
    ):
        sn.save(model, options.scratch / "run")
        batches = [each[1:] for each in sn.read_images(digits, like=model).sample(2000).batches()]
        model.to(DEVICE)
        for some in batches[:2], batches:
            began = time.perf_counter()
            for images, mask in some:
                model.parse(images.to(DEVICE), mask.to(DEVICE), **more) if model is scae else model.predict(
                    images.to(DEVICE)
                )
        ready = 2000 / (time.perf_counter() - began)
        whole = run(
            *SCAE, "predict", options.scratch / "run", digits, *(f"--{key}={value}" for key, value in more.items())
        )
        rate, starting = (
            10_000 / whole["seconds"],
            run(*SCAE, "predict", options.scratch / "run", next(digits.glob("*/*"))),
        )
        going = 10_000 / (whole["seconds"] - starting["seconds"]) / ready
        yield (
            what,
            {
                "files a second": rate,
                "ready tensors a second": ready,
                "share": rate / ready,
                "share after start-up": going,
                "MB": whole["MB"],
            },
        )


def commands(options):
    """One epoch on 128 JPEG files of mixed sizes with its pictures and report, and then a prediction for each."""
    photos = folder_of(sn.shapes(128, seed=7, family="signs", sides=(24, 96)), options.scratch / "photos", 128, "jpg")
    for name in ("scae", "capsnet", "p4cnn", "gan"):
        out = options.scratch / name
        own = ["--model", name, "--epochs=1"] + (["--set=proposals=regions"] if name == "scae" else [])
        figures = {f"train {key}": value for key, value in run(*SCAE, "train", photos, *own, "--out", out).items()}
        if name != "gan":
            figures |= {f"predict {key}": value for key, value in run(*SCAE, "predict", out, photos).items()}
        yield name, figures


def shapes(options):
    """The whole of `scae train shapes --minutes 0.5`, and the score of what it learned."""
    for seed in range(2):
        out = options.scratch / str(seed)
        figures = run(
            *SCAE, "train", "shapes", "--minutes=0.5", "--set=proposals=regions", f"--seed={seed}", "--out", out
        )
        yield f"Seed {seed}", figures | {"template_iou": sn.evaluate(sn.load(out), "shapes", 0)["template_iou"]}
