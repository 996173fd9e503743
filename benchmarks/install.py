"""Install without extras, outside the checkout, from a built wheel and from a git URL; then train and predict.

make dist && python benchmarks/install.py

The git URL gives the last commit. The second install reuses the first one's dependencies.
"""

import json
import subprocess
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from common import report

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    (wheel,) = ROOT.glob("dist/*.whl")
    with TemporaryDirectory() as folder:
        venv.create(f"{folder}/env", with_pip=True)

        def call(program: str, *words: object) -> str:
            command = [f"{folder}/env/bin/{program}", *map(str, words)]
            return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

        for name, place in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
            call("pip", "install", "--quiet", place)
            call("scae", "train", "shapes", "--minutes", 0.3, "--out", name)
            lines = [json.loads(line) for line in call("scae", "predict", name, "shapes", "--refine", 0).splitlines()]
            report(name, images=len(lines), mean_parts=sum(len(line["parts"]) for line in lines) / len(lines))
            call("pip", "uninstall", "--quiet", "--yes", "scae_nb")
