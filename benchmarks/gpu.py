"""Every check that needs a GPU. It stops at the first that fails. The timings are in speed.py.

python benchmarks/gpu.py [CHECK ...]
"""

import argparse
import subprocess
import sys
import time
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from common import Intrude, report, report_quality, trained
from fastai.callback.core import Callback
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.data.examples import small_digits
from scae_nb.gconv.groups import equivariance_error
from scae_nb.models.build import PRESETS
from scae_nb.scae.config import MODES


def check_kernels(device: str) -> None:
    subprocess.run([sys.executable, Path(__file__).parents[1] / "tests/triton_checks.py"], check=True)


class Strict(Callback):
    """Fail on any call that waits for the GPU, from one step's start to the next's, once the graphs are recorded."""

    order, run_valid = -20, False

    def before_batch(self) -> None:
        assert self.replay
        torch.cuda.set_sync_debug_mode("error" if self.epoch and 2 < self.iter < self.n_iter - 1 else "default")


def check_replay(device: str) -> None:
    """Replayed steps do not wait, and learn what fastai's own do."""
    for name in ("scae", "scae-paper", "scae-mnist", "capsnet", "p4cnn", "gan-p4"):
        losses, own = [], {"upkeep": False, "batch_size": 64} if name.startswith("scae") else {"bfloat16": False}
        for watch in (Strict(), Intrude()):
            learn = sn.learner(small_digits(), name, seed=0, **own)
            with learn.no_bar(), learn.no_logging():
                learn.fit(2, cbs=watch)
            losses.append([float(learn.recorder.losses[0]), float(learn.recorder.losses[-1]), learn.final_record[1]])
        report(name, replayed=losses[0], plain=losses[1])
        assert_close(losses[0][:2], losses[1][:2], rtol=0.15, atol=0.05)


def check_modes(device: str) -> None:
    for mode in MODES:
        model, batch = sn.build("scae", **mode).eval(), sn.pad_images(list(sn.shapes(8, mode["color"])))
        moved, there = deepcopy(model).to(device), [each.to(device) for each in batch]
        assert_close(moved(*there).log_likelihood.cpu(), model(*batch).log_likelihood, atol=0.05, rtol=0.02)
        assert moved.render(moved.parse(*there)).shape == batch[0].shape
        with torch.autocast(device, torch.bfloat16):
            loss = moved.train()(*there).loss
        loss.backward()
        assert all(each.grad.isfinite().all() and each.grad.any() for each in moved.parameters()), mode
    report("22 modes agree with the CPU, and train in mixed precision")


def check_objects(device: str) -> None:
    for name, color in (("scae", "rgb"), ("scae-mnist", "mono"), ("scae-paper", "mono")):
        model, batch = sn.build(name, n_objects=12).to(device), sn.pad_images(list(sn.shapes(8, color)))
        with torch.autocast(device, torch.bfloat16):
            loss = model(*(each.to(device) for each in batch)).loss
        loss.backward()
        assert all(each.grad.isfinite().all() for each in model.parameters()), name
    for source, settings in (("composites", {"n_objects": 12}), ("mnist", {"model": "scae-mnist"})):
        learn = trained(source, 0.3, **settings)
        report(
            f"{source}, 18 seconds",
            steps=learn.train_iter,
            **sn.evaluate(learn.model, learn.test_images.sample(256), 0),
        )


def check_networks(device: str) -> None:
    for name in (name for name in PRESETS if not name.startswith("scae")):
        model = trained(small_digits(), 0.02, model=name).model
        assert all(each.device.type == device and each.isfinite().all() for each in model.parameters()), name
        if not name.startswith("gan"):
            images = torch.rand(4, 1, 28, 28)
            assert_close(
                model.predict(images.to(device)).cpu(), deepcopy(model).cpu().predict(images), atol=0.01, rtol=0
            )
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                report(name, turn_error=(error := equivariance_error(model.predict, images.to(device), "p4")))
            assert error < 1e-5 or "p4" not in name or "drop" in name


def check_resuming(device: str) -> None:
    """Stop a run that has one process for each GPU, and resume it."""
    with TemporaryDirectory() as run:
        command = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--nproc-per-node=gpu",
            "-m",
            "scae_nb",
        ]
        command += ["train", "shapes", "--epochs=2", "--set=proposals=regions", "--out", run, "--resume"]
        with subprocess.Popen(command) as child:
            while child.poll() is None and not Path(run, "run.json").exists():
                time.sleep(1)
            child.terminate()
        subprocess.run(command, check=True)
        report("resumed", gpus=torch.cuda.device_count(), **sn.evaluate(sn.load(run).to(device), "shapes", 0))


def check_training(device: str) -> None:
    learn = trained("shapes", 0.3, proposals="regions")
    assert learn.model.progress.device.type == device
    with TemporaryDirectory() as run:
        sn.save(learn.model, run)
        assert_close(sn.load(run).template_alpha(), learn.model.template_alpha().cpu())
    report_quality("shapes, 18 seconds", learn.model, learn.test_images.sample(64), steps=learn.train_iter)


if __name__ == "__main__":
    checks = {name.removeprefix("check_"): each for name, each in list(globals().items()) if name.startswith("check_")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("No CUDA GPU is available.")
    for name in options.checks:
        checks[name]("cuda")
        report(f"{name} passed", gpu=torch.cuda.get_device_name())
