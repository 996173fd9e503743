"""The time and the peak memory of parsing one very large image, and a tenth of it.

python benchmarks/large.py RUN IMAGE

The image is repeated to fill 4,000 × 4,000 pixels. Each size has a process to itself, which reads, parses and segments.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import scae_nb as sn

SIDES = 1265, 4000


def measure(run: str, image: str, large: str) -> dict[str, float]:
    model = sn.load(run)
    model.segment(model.parse(sn.read_images(image, like=model)[0][None, ..., :200, :200]))  # loads the kernels
    start = time.perf_counter()
    scene = model.parse(sn.read_images(large, like=model)[0][None])
    model.segment(scene)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return {"seconds": round(time.perf_counter() - start, 1), "peak_mb": peak, "parts": int(scene.foreground.sum())}


if __name__ == "__main__":
    run, image = sys.argv[1:]
    pixels = np.asarray(Image.open(image))
    for side in SIDES:
        rows, columns = (np.arange(side) % own for own in pixels.shape[:2])
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
            Image.fromarray(pixels[rows][:, columns]).save(large := f"{folder}/large.png")
            print(side, process.submit(measure, run, image, large).result(), flush=True)
