"""Runs that are stopped, killed, starved of disk or blown up."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.training.autoencoders import Anneal
from scae_nb.training.checkpoints import read_checkpoint

SAVED = Path(__file__).parent / "saved"
OBJECTS = "--set n_objects=4 --set object_width=8 --set object_layers=1"
RECIPES = {
    "parts": "--set proposals=regions",
    "search": OBJECTS,
    "views": f"{OBJECTS} --model scae-mnist --set n_classes=2",
    "plain": "--model scae-plain --set width=16",
    "paper": f"{OBJECTS} --model scae-paper --set n_affine=8 --set width=16",
}


def weights(run):
    return sn.load(run).state_dict()


def at_step(monkeypatch, step, action):
    """Call `action(learn)` once, in the middle of a training step."""
    steps = [step]

    def after_pred(callback):
        if callback.train_iter in steps:
            steps.clear()
            action(callback.learn)

    monkeypatch.setattr(Anneal, "after_pred", after_pred, raising=False)


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_resumed_run_ends_with_the_same_weights(scae, photos, monkeypatch, patience, recipe):
    patience(3)
    line = f"train photos --epochs 4 --set batch_size=4 {recipe}"
    assert scae(f"{line} --out straight")[0] == 0
    for step, more in ((5, line), (11, "train photos --resume")):
        at_step(monkeypatch, step, lambda _: signal.raise_signal(signal.SIGINT))
        status, _, err = scae(f"{more} --out stopped")
        assert status == 130 and "--resume" in err and read_checkpoint(Path("stopped")).progress.step == step + 1
    assert "Resuming at step 12" in scae(f"{line} --out stopped --resume")[2]
    assert_close(weights("stopped"), weights("straight"), atol=0, rtol=0)
    assert [line[0] for line in Path("stopped/metrics.csv").read_text().splitlines()] == list("e0123")
    assert "already finished" in scae("train photos --out stopped --resume")[2]


def test_a_timed_run_resumes_with_the_time_that_is_left(scae, photos, monkeypatch):
    def stop_late(learn):
        learn.clock.start -= 0.97 * learn.clock.seconds
        signal.raise_signal(signal.SIGTERM)

    at_step(monkeypatch, 2, stop_late)
    assert scae("train photos --out run --minutes 2")[0] == 130
    stopped = read_checkpoint(Path("run")).progress
    assert scae("train photos --out run --resume")[0] == 0
    finished = read_checkpoint(Path("run")).progress
    assert stopped.share > 0.97 and finished.finished and finished.share == 1
    assert sum(int(row[-1].replace(":", "")) for row in finished.rows) < 60


def test_a_killed_run_resumes(scae, photos):
    line = "train photos --epochs 10 --set proposals=regions --set batch_size=4 --set checkpoint_seconds=0"
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [sys.executable, "-m", "scae_nb", *line.split(), "--out", "killed"], env=os.environ | threads
    ) as child:
        while child.poll() is None and not Path("killed/run.json").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        child.kill()
    assert "Resuming" in scae("train photos --out killed --resume")[2]
    assert scae(f"{line} --out straight --resume")[0] == 0  # with no checkpoint, it starts from the beginning
    assert_close(weights("killed"), weights("straight"), atol=0, rtol=0)


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(scae, photos):
    status, _, err = scae("train photos --out run --epochs 30 --set lr=1e12 --set checkpoint_seconds=0")
    assert status == 2 and "not finite" in err and "last good checkpoint" in err
    assert sn.load("run").train()(*sn.pad_images(list(sn.shapes(4)))).loss.isfinite()


def test_a_full_disk_destroys_nothing(scae, photos, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def files():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    def fill(_):
        kept.update(files())
        monkeypatch.setattr(os, "fsync", full)

    kept, fsync = {}, os.fsync
    at_step(monkeypatch, 5, fill)
    status, _, err = scae("train photos --out run --epochs 3 --set batch_size=4 --set proposals=regions")
    assert status == 2 and err.splitlines()[-1].startswith("scae: Cannot write run") and "No space left" in err
    assert files() == kept
    monkeypatch.setattr(os, "fsync", fsync)
    assert "Resuming at step 4" in scae("train photos --out run --resume")[2]


def test_what_resuming_refuses(scae, photos, monkeypatch):
    at_step(monkeypatch, 0, lambda _: signal.raise_signal(signal.SIGINT))
    assert scae("train photos --out photos/run --epochs 1")[0] == 130
    for line, message in {"--epochs 4": "epochs=1", "--minutes 1": "no minutes", "--set lr=1": "lr=0.008"}.items():
        assert message in scae(f"train photos --out photos/run --resume {line}")[2]
    assert "not on shapes" in scae("train shapes --out photos/run --resume")[2]
    with FileLock("photos/run/.lock"):
        assert "Another process" in scae("train photos --out photos/run --resume")[2]

    photos.rename("moved")
    assert scae("train moved --out moved/run --resume")[0] == 0
    assert scae("eval moved/run")[0] == 0  # the run's own pictures are not data


def test_nothing_of_the_users_is_overwritten(scae, photos):
    sn.save(sn.build("scae"), "saved")
    Path("table").mkdir()
    Path("table/metrics.csv").write_text("mine")
    for out in ("saved", "table", "saved --resume", "table/metrics.csv", "photos"):
        assert scae(f"train photos --epochs 1 --out {out}")[0] == 2
    assert os.listdir("saved") == ["model.safetensors"] and Path("table/metrics.csv").read_text() == "mine"


@pytest.mark.parametrize("run", sorted(SAVED.iterdir()), ids=lambda path: path.name)
def test_a_run_of_every_format_opens_and_resumes(scae, run):
    expected = load_file(run / "expected.safetensors")
    result = sn.load(run)(expected["images"])
    assert_close(result.log_likelihood, expected["log_likelihood"], atol=1e-3, rtol=0)
    capsules = result.scene.objects or result.scene.parts
    assert_close(capsules.presence, expected["presence"], atol=1e-3, rtol=0)
    shutil.copytree(run, "run")
    assert "Resuming" in scae("train shapes --out run --resume")[2]
    assert read_checkpoint(Path("run")).progress.finished


@pytest.mark.parametrize("run", sorted(SAVED.glob("*/classifier")), ids=lambda path: path.parent.name)
def test_a_classifier_of_every_format_opens(run):
    model, expected = sn.load(run), load_file(run / "expected.safetensors")
    assert_close(model(expected["images"]), expected["outputs"], atol=1e-4, rtol=0)
    assert model.class_names == ["cat", "dog"]


def test_newer_and_damaged_files_are_refused(tmp_path):
    original, path = SAVED / "format-1/model.safetensors", tmp_path / "model.safetensors"
    data = original.read_bytes()
    for damaged in (
        b"",
        data[:-1],
        data[:-300] + bytes([data[-300] ^ 1]) + data[-299:],
        data.replace(b"0.15", b"0.25"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            sn.load(path)
    with safe_open(original, "pt") as file:
        save_file(load_file(original), path, file.metadata() | {"format_version": "3"})
    with pytest.raises(ValueError, match="format 3, which needs a newer"):
        sn.load(path)


def test_a_model_loads_in_a_new_process_without_fastai_or_a_gpu(tmp_path):
    model = sn.build("scae", n_objects=3).eval()
    sn.save(model, tmp_path)
    script = (
        "import sys, scae_nb as sn; print(sn.load('.')(sn.shapes(1)[0][None]).log_likelihood.item()); "
        "sys.exit('fastai' in sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert json.loads(printed) == pytest.approx(model(sn.shapes(1)[0][None]).log_likelihood.item(), abs=1e-5)
