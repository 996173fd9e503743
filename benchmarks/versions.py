"""Install the oldest and the newest requirements that `settings.ini` allows, and run the quick tests with each.

python benchmarks/versions.py PYTHON [PYTHON ...]

It needs uv. The oldest are the oldest that have wheels for that Python. Each install takes some gigabytes.
"""

import argparse
import os
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
QUICK = "classifying cli exploring fastai files fuzz kernels pixels splits"
SHOWN = "torch", "numpy", "numba", "pillow", "safetensors", "scipy", "fastai"


def passes(python, resolution):
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini")
    requirements = settings["DEFAULT"]["requirements"].split() + ["ipywidgets>=8", "pytest>=8", "hypothesis>=6.120"]
    with TemporaryDirectory() as folder:
        own = Path(folder, "bin/python")
        subprocess.run(["uv", "venv", "--quiet", "--python", python, folder], check=True)
        install = ["uv", "pip", "install", "--quiet", "--python", own, "--only-binary", ":all:"]
        subprocess.run([*install, "--resolution", resolution, *requirements], check=True)
        versions = f"import sys, importlib.metadata as m; print(sys.version[:6], {{n: m.version(n) for n in {SHOWN}}})"
        subprocess.run([own, "-c", versions], check=True)
        tests = [f"tests/test_{name}.py" for name in QUICK.split()]
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels", "PYTHONPATH": str(ROOT)}
        command = [own, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider", *tests]
        return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--resolution", nargs="+", default=["lowest-direct", "highest"])
    options = parser.parse_args()
    sys.exit(not all([passes(python, each) for python in options.pythons for each in options.resolution]))
