"""Fail when scae_nb/ differs from what the notebooks export. The checkout is left as it is."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def modules(project: Path) -> dict[str, str]:
    return {str(file.relative_to(project)): file.read_text("utf-8") for file in (project / "scae_nb").rglob("*.py")}


root = Path(__file__).resolve().parent.parent
with tempfile.TemporaryDirectory() as folder:
    copy = Path(folder)
    shutil.copytree(root / "nbs", copy / "nbs")
    shutil.copy(root / "pyproject.toml", copy)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=copy, check=True)
    stale = sorted({name for name, _ in modules(root).items() ^ modules(copy).items()})
if stale:
    sys.exit(f"Out of step with the notebooks: {', '.join(stale)}. Edit the notebook, then run `make export`.")
