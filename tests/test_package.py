"""The installed package and its commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import scae_nb


def test_the_underscored_nbdev_commands_read_their_options():
    for command, option in (("nbdev_test", "--n-workers"), ("nbdev_export", "--procs")):
        done = subprocess.run([Path(sys.executable).with_name(command), "--help"], capture_output=True, text=True)
        assert option in done.stdout


def test_kernels_cache_when_the_package_cannot_be_written_to(tmp_path):
    package = Path(scae_nb.__file__).parent
    shutil.copytree(package, tmp_path / "scae_nb", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "scae_nb/scae/proposals/__pycache__").touch()  # unlike permissions, this stops root too
    script = "import torch, scae_nb.scae.proposals.flood_fill as c\n"
    script += "c.owners_of(torch.ones(1, 1, 2, 2), torch.ones(1, 2, 2), 1, 2, 0.1)"
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | home, check=True)
    assert list(tmp_path.glob("home/**/flood_fill._owners*.nbc"))
