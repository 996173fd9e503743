"""The installed package and its commands."""

import subprocess
import sys
from pathlib import Path


def test_the_underscored_nbdev_commands_read_their_options():
    for command, option in (("nbdev_test", "--n-workers"), ("nbdev_export", "--procs")):
        done = subprocess.run([Path(sys.executable).with_name(command), "--help"], capture_output=True, text=True)
        assert option in done.stdout
