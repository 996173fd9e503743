"""Two processes under torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch.testing import assert_close

import scae_nb as sn

# Only the second process is interrupted, and only the leader's upkeep retires a template.
SCRIPT = """
import signal, torch
from pathlib import Path
from scae_nb.scae.proposals import regions
from scae_nb.scae.stages import Chore
from scae_nb.training import autoencoders, checkpoints, distributed, replay, runs
from scae_nb.data.examples import small_digits
from fastai.callback.core import Callback
import scae_nb as sn

def interrupt(self):
    if distributed.rank() == 1 and self.train_iter == 5:
        signal.raise_signal(signal.SIGINT)

def retire(upkeep, images):
    upkeep.model.templates.active[-1] = False

def write(path, data, whole=checkpoints.write_whole):
    Path(f"writer-{distributed.rank()}").touch()
    whole(path, data)

def after_step(self):  # before anything is broadcast
    own = torch.nn.utils.parameters_to_vector(self.model.parameters()).detach()
    total = own.clone()
    torch.distributed.all_reduce(total)
    assert torch.equal(total / 2, own), "the processes took different steps"

autoencoders.Anneal.after_step = after_step
regions.Regions.chores, checkpoints.write_whole = lambda *_: [Chore("upkeep", [0.2], retire, 3)], write
options = {"model": "scae-mnist", "epochs": 4, "batch_size": 16, "object_width": 8, "n_objects": 4, "n_classes": 2}
torch.save(runs.train("scenes.npy", Path("straight"), **options).model.state_dict(), f"{distributed.rank()}.pt")
autoencoders.Anneal.after_pred = interrupt
try:
    runs.train("scenes.npy", Path("stopped"), **options)
except KeyboardInterrupt:
    runs.train("scenes.npy", Path("stopped"), resume=True)

class Equal(Callback):
    after_step = after_step

for name in ("capsnet-lite", "gan"):  # one has layers that only its loss uses, and the other a second derivative
    sn.learner(small_digits()[:40], name, bs=12, cbs=Equal()).fit(2)

learn = sn.learner(small_digits()[:40], "z2cnn", bs=12, cbs=Equal())  # as on a GPU, whose steps bring their gradients
before = learn.model.layers[0].weight.clone()
replay.Replay = lambda step: type("Eager", (), {"step": step, "__call__": step.run})()
replay._Late, learn._can_replay = lambda: torch.clone, lambda: True
learn.fit(1)
assert not torch.equal(before, learn.model.layers[0].weight)
"""


def torchrun(*words):
    command = [
        Path(sys.executable).with_name("torchrun"),
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*command, *words], env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_two_processes_stay_in_step_and_one_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scenes.npy", torch.stack(list(sn.shapes(60, "mono", sides=(20, 20)))))
    Path("script.py").write_text(SCRIPT)
    assert "Resuming at step 6" in torchrun("script.py")
    leader = torch.load("0.pt")
    for other in (torch.load("1.pt"), sn.load("straight").state_dict()):
        assert_close(other, leader, atol=0, rtol=0)
    assert_close(sn.load("stopped").state_dict(), leader, atol=0, rtol=0)
    assert not leader["templates.active"][-1] and [path.name for path in Path().glob("writer-*")] == ["writer-0"]


def test_a_timed_run_from_the_command_line(photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    messages = torchrun("-m", "scae_nb", "train", "photos", "--out", "run", "--minutes", "0.05")
    assert messages.count("Training on") == 1 and "in 2 processes" in messages
    assert sn.load("run").progress == 1
