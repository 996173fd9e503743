"""Every check and timing that needs a GPU. It stops at the first check that fails.

python benchmarks/gpu.py [--yardstick FILE]
"""

import argparse
import subprocess
import sys
import time
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import classifier_speed
import renderer
import step
import torch
from common import median_ms, report, report_quality, trained
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.data.examples import small_digits
from scae_nb.gconv.groups import equivariance_error
from scae_nb.models.build import PRESETS
from scae_nb.scae.config import MODES
from scae_nb.scae.kernel import totals
from scae_nb.scae.renderer import Drawing


def check_renderer(device: str) -> None:
    for name, sizes in renderer.CASES.items():
        drawing, images = renderer.case(*sizes)
        there = Drawing(*(each.to(device) for each in drawing)), images.to(device)
        for ours, theirs in zip(renderer.step(totals, drawing, images), renderer.step(totals, *there)):
            assert (ours - theirs.cpu()).norm() < 1e-2 * ours.norm(), name
        report(name, **median_ms({"renderer_ms": partial(renderer.step, totals, *there)}, device))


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
        learn = trained(source, 1.5, **settings)
        report(f"{source}, 90 seconds", steps=learn.train_iter, **sn.evaluate(learn.model, source, 0))


def check_networks(device: str) -> None:
    for name in (name for name in PRESETS if not name.startswith("scae")):
        model = trained(small_digits(), 0.05, model=name).model
        assert all(each.device.type == device and each.isfinite().all() for each in model.parameters()), name
        if not name.startswith("gan"):
            images = torch.rand(4, 1, 28, 28)
            assert_close(
                model.predict(images.to(device)).cpu(), deepcopy(model).cpu().predict(images), atol=0.01, rtol=0
            )
            report(name, turn_error=equivariance_error(model.infer, images.to(device), "p4"))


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
        command += ["train", "shapes", "--epochs=2", "--out", run, "--resume"]
        with subprocess.Popen(command) as child:
            while child.poll() is None and not Path(run, "run.json").exists():
                time.sleep(1)
            child.terminate()
        subprocess.run(command, check=True)
        report("resumed", gpus=torch.cuda.device_count(), **sn.evaluate(sn.load(run).to(device), "shapes", 0))


def check_training(device: str) -> None:
    learn = trained("shapes", 2)
    assert learn.model.progress.device.type == device
    with TemporaryDirectory() as run:
        sn.save(learn.model, run)
        assert_close(sn.load(run).template_alpha(), learn.model.template_alpha().cpu())
    report_quality("shapes, 2 minutes", learn.model, learn.test_images, steps=learn.train_iter)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yardstick", help="as for step.py")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("No CUDA GPU is available.")
    report(torch.cuda.get_device_name())
    for check in (check_renderer, check_modes, check_training, check_objects, check_networks, check_resuming):
        check("cuda")
    step.main(options.yardstick)
    for name, batch in classifier_speed.BATCHES.items():
        classifier_speed.steps(name, batch, None, [Path(options.yardstick)] if options.yardstick else [])
