"""Other people's machines and habits."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import numpy as np
import pytest
import torch
from filelock import FileLock
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture
from scae_nb.core import kernels
from scae_nb.models.saving import PRETRAINED
from scae_nb.training import runs, showing
from scae_nb.training.checkpoints import read_checkpoint

QUICK = "--epochs 2 --set proposals=regions --set refine=0"


def python(script, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_saving_over_a_run(scae, photos):
    assert scae(f"train photos --out run {QUICK} --set lr=.001")[0] == 0
    before, other = Path("run/model.safetensors").read_bytes(), sn.build("z2cnn")
    with pytest.raises(ValueError, match="overwrite=True"):
        sn.save(other, "run")
    assert Path("run/model.safetensors").read_bytes() == before
    assert read_checkpoint(Path("run")).plan["recipe"]["lr"] == 0.001
    sn.save(other, "run", overwrite=True)
    assert sn.load("run").name == "z2cnn" and not Path("run/report.html").exists()
    sn.save(sn.build("p4cnn"), "run")
    assert sn.load("run").name == "p4cnn"


def test_what_was_meant(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    learn = sn.learner(sn.read_images("composites").sample(12), sn.pretrained())
    sn.save(learn, "~/x")
    model, picture = sn.load("~/x"), as_picture(learn.test_images[0])
    picture.save(tmp_path / "a.png")
    expected = model.parse(sn.read_images("a.png")[0][None]).parts.pose
    for each in (picture, [picture], np.asarray(picture), np.asarray(picture)[None] / 255, "~/a.png"):
        assert_close(model.parse(each).parts.pose, expected, atol=1e-3, rtol=0)
    sn.save_svg(model, sn.explore(learn).scene, "~/a.svg")
    sn.save_sprites(model, "~/sprites")
    assert sorted(os.listdir()) == ["a.png", "a.svg", "sprites", "x"]
    assert sn.evaluate(learn, learn.test_images)["n_trained_on"] == 0
    assert sn.build("z2cnn").predict(picture).shape == (1, 10)


def test_a_failed_export_leaves_nothing(scae, photos):
    whole = (photos / "19.png").read_bytes()
    (photos / "19.png").write_bytes(whole[:200])
    assert scae(f"export {PRETRAINED} photos --out new/out --refine 0")[0] == 2 and os.listdir() == ["photos"]
    (photos / "19.png").write_bytes(whole)
    assert scae(f"export {PRETRAINED} photos --out new/out --refine 0")[0] == 0 and len(os.listdir("new/out")) == 21


def test_a_locked_table_stops_nothing(scae, photos, monkeypatch):
    def locked(self, target, replace=Path.replace):
        if Path(target).name == "metrics.csv" and Path(target).exists():
            raise PermissionError(13, "The file is in use")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", locked)
        status, _, said = scae(f"train photos --out run {QUICK}")
    assert status == 0 and "is locked" in said and Path("run/curves.png").exists()
    assert scae("train photos --out run --resume")[0] == 0
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 3


def test_a_checkpoint_is_read_under_the_lock(scae, photos, monkeypatch):
    def read(run):
        with pytest.raises(TimeoutError), FileLock(run / ".lock", timeout=0):
            pass
        reads.append(run)
        return read_checkpoint(run)

    def overtaken(*arguments, begin=runs._begin):
        shutil.copytree("run", "second")
        return begin(*arguments)

    assert scae(f"train photos --out run {QUICK}")[0] == 0
    reads = []
    monkeypatch.setattr(runs, "read_checkpoint", read)
    assert scae("train photos --out run --resume")[0] == 0 and reads
    monkeypatch.setattr(runs, "_begin", overtaken)
    assert "already holds a run" in scae(f"train photos --out second --resume {QUICK}")[2]


@pytest.mark.parametrize("works", [True, False])
def test_without_triton_a_gpu_gets_the_plain_forms_eagerly(monkeypatch, works):
    """The GPU is pretended, so this checks only the choice: the plain forms have tests of their own."""

    class Loaders(showing.Loaders):
        device = property(lambda _: torch.device("cuda"), lambda *_: None)

    model, images = sn.build("scae"), sn.shapes(4)
    monkeypatch.setattr(kernels, "_triton_works", [works])
    monkeypatch.setattr(showing, "Loaders", Loaders)
    monkeypatch.setattr(type(model), "to", lambda self, _: self)
    assert sn.learner(images, model)._can_replay() == works


def test_a_triton_that_cannot_build_does_not_count(monkeypatch):
    monkeypatch.setattr(kernels, "_triton_works", [])
    monkeypatch.setitem(sys.modules, "triton", type(sys)("triton"))
    assert not kernels.triton_works()


def test_two_threads_in_one_model(tmp_path):
    script = """
from concurrent.futures import ThreadPoolExecutor
import numba, scae_nb as sn
model, batch = sn.pretrained(), sn.pad_images(list(sn.shapes(16)))
counts = ThreadPoolExecutor(2).map(lambda _: int(model.render(model.parse(*batch, refine=0)).sum()), range(40))
print(len(set(counts)), numba.threading_layer())
"""
    assert python(script, tmp_path, NUMBA_THREADING_LAYER="workqueue", OMP_NUM_THREADS="2") == "1 workqueue"


KERNEL = """
from constants import GAIN, shifted
from scae_nb.core.kernels import serial

@serial
def scaled(x):
    return GAIN * shifted(x)
"""
CONSTANTS = """
from scae_nb.core.kernels import inline
GAIN, SHIFT = {}, {}

@inline
def shifted(x):
    return x + SHIFT
"""


def test_a_kernel_follows_its_constants_and_runs_with_nowhere_to_write(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    script = "import kernel; print(kernel.scaled(1), sum(kernel.scaled.stats.cache_hits.values()))"
    for constants, expected in (((2, 0), "2 0"), ((2, 0), "2 1"), ((3, 0), "3 0"), ((3, 1), "6 0")):
        (tmp_path / "constants.py").write_text(CONSTANTS.format(*constants))
        assert python(script, tmp_path, PYTHONDONTWRITEBYTECODE="1", NUMBA_CACHE_DIR="") == expected
    shutil.rmtree(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").touch()  # unlike permissions, this stops root too
    nowhere = str(tmp_path / "__pycache__/home")
    assert python(script, tmp_path, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="") == "6 0"


def test_every_kernel_is_stamped_with_all_that_it_uses():
    """A constant that is defined below its kernel would be missed."""
    names = [each.name for each in walk_packages(import_module("scae_nb.scae").__path__, "scae_nb.scae.")]
    modules = [import_module(name) for name in [*names, "scae_nb.gconv.norm"] if "gpu" not in name]
    functions = {each.py_func for module in modules for each in vars(module).values() if hasattr(each, "py_func")}
    cached = [each for each in functions if each.__qualname__ != each.__name__]
    assert len(cached) > 10 and all(each.__qualname__.endswith(kernels.stamp(each)) for each in cached)
