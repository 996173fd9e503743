"""Shared helpers."""

import sys

import pytest
import torch
from hypothesis import settings
from PIL import Image

import scae_nb as sn
from scae_nb.scae.config import MODES
from scae_nb.scae.stages import Upkeep
from scae_nb.ui.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=MODES, ids=lambda mode: "-".join(map(str, mode.values())))
def mode(request):
    """Each of the 22 modes, as settings."""
    return request.param


@pytest.fixture
def scae(monkeypatch, capsys, tmp_path):
    """Run the command in a scratch folder, and give its exit status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["scae", *line.split()])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def patience(monkeypatch):
    """Set the fewest steps between two rounds of any chore, so that a short fit has some."""

    def set_to(steps, begin=Upkeep.__init__):
        def begun(self, *arguments):
            begin(self, *arguments)
            self.chores = [chore._replace(patience=steps) for chore in self.chores]

        monkeypatch.setattr(Upkeep, "__init__", begun)

    return set_to


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, image in enumerate(sn.shapes(20)):
        Image.fromarray((255 * image).byte().permute(1, 2, 0).numpy()).save(tmp_path / f"photos/{index:02}.png")
    return tmp_path / "photos"
