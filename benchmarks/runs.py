"""Runs under stress, through the command line.

python benchmarks/runs.py [CASE ...]

`kills` kills twenty runs at random moments and resumes them. `growth` trains for an epoch on a folder and on an .npy,
and on ones ten times as large. `processes` trains on the same number of images with one process and with two.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from common import report
from PIL import Image

import scae_nb as sn
from scae_nb.training.checkpoints import RESUME_FILE, read_checkpoint

SCAE = [sys.executable, "-m", "scae_nb"]


def call(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def scenes(n: int, side: int) -> np.ndarray:
    images = torch.stack(list(sn.shapes(n, sides=(side, side), scales=(0.7 * side / 40, 1.4 * side / 40))))
    return (255 * images).byte().permute(0, 2, 3, 1).numpy()


def kills(folder: Path) -> None:
    np.save(folder / "scenes.npy", scenes(100, 24))
    # With a checkpoint at every step, many of the kills land while one is being written.
    train = [
        *SCAE,
        "train",
        str(folder / "scenes.npy"),
        "--epochs=16",
        "--set=proposals=regions",
        "--set=checkpoint_seconds=0",
    ]
    call(*train, "--out", folder / "straight")
    start = time.monotonic()
    call(*train, "--out", folder / "timed")
    whole, expected, steps, same = time.monotonic() - start, sn.load(folder / "straight").state_dict(), [], 0
    for number in range(20):
        run = folder / f"killed-{number}"
        with subprocess.Popen([*train, "--out", run], stderr=subprocess.DEVNULL) as child:
            time.sleep(whole * random.Random(number).uniform(0.4, 1))  # before that, Python is still importing
            child.kill()
        steps.append(read_checkpoint(run).progress.step if (run / RESUME_FILE).exists() else -1)
        call(*train, "--out", run, "--resume")
        same += all(torch.equal(value, expected[name]) for name, value in sn.load(run).state_dict().items())
    report("kills", same_weights=same, of=20, checkpoint_steps=sorted(steps))


EPOCH = """
import sys, time, scae_nb as sn
learn = sn.learner(sys.argv[1], seed=0, proposals="regions")
learn.model(*learn.dls.train.one_batch()[:2]).loss.backward()
with learn.no_bar(), learn.no_logging():
    start = time.monotonic()
    learn.fit(1)
print(time.monotonic() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def growth(folder: Path) -> None:
    pictures = scenes(500, 64)
    for kind in ("folder", "npy"):
        figures = []
        for n in (1000, 10_000):
            source = folder / f"{n}.{kind}"
            if kind == "npy":
                np.save(source, np.resize(pictures, (n, *pictures.shape[1:])))
            else:
                source.mkdir()
                for index in range(n):
                    Image.fromarray(pictures[index % len(pictures)]).save(source / f"{index}.png")
            figures.append([float(each) for each in call(sys.executable, "-c", EPOCH, source).split()])
        (seconds, peak), (more_seconds, more_peak) = figures
        ratios = {"time_ratio": more_seconds / seconds, "memory_ratio": more_peak / peak}
        report(f"growth, {kind}", seconds=seconds, peak_mb=peak / 1000, **ratios)


def processes(folder: Path) -> None:
    torchrun = [Path(sys.executable).with_name("torchrun"), "--standalone", "--local-addr=127.0.0.1"]
    for n, launcher in ((1, SCAE), (2, [*torchrun, "--nproc-per-node=2", "-m", "scae_nb"])):
        run = folder / f"processes-{n}"
        call(*launcher, "train", "shapes", "--epochs=2", "--set=proposals=regions", "--out", run)
        report(f"{n} processes", **json.loads(call(*SCAE, "eval", run)))


if __name__ == "__main__":
    cases = {each.__name__: each for each in (kills, growth, processes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(cases))
    for case in parser.parse_args().cases:
        with TemporaryDirectory() as scratch:
            cases[case](Path(scratch))
