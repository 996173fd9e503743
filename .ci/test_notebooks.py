"""Run `nbdev_test` on each notebook, two at a time.

Each has a process to itself, so none leans on what another left behind. The processes are forked from this one,
which has already imported the slow libraries.
"""

import multiprocessing
import sys
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path

from nbdev.test import nbdev_test

SLOW = "torch torch._dynamo torchvision numba pytest matplotlib.pyplot sklearn.cluster sklearn.datasets pandas"


if __name__ == "__main__":
    for name in SLOW.split():
        import_module(name)
    waiting = [path for path in sorted(Path("nbs").rglob("*.ipynb")) if ".ipynb_checkpoints" not in path.parts]
    running, failed = {}, []
    while waiting or running:
        while waiting and len(running) < 2:
            path = str(waiting.pop(0))
            child = multiprocessing.get_context("fork").Process(target=nbdev_test.__wrapped__, args=[path], name=path)
            child.start()
            running[child.sentinel] = child
        for child in map(running.pop, wait(list(running))):
            child.join()
            failed += [child.name] * bool(child.exitcode)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
