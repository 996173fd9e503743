"""Every command and block of code in the README and the tutorials, on small data and with training cut short.

The tutorials' code cells are run by `nbdev_test`.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
from browsing import serving
from PIL import Image

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture

ROOT = Path(__file__).parents[1]
PAGES = ["index", "guides/01_first_run", "guides/02_own_images", "guides/03_arc", "guides/06_looking"]


def blocks_of(text):
    return re.findall(r"^``` ?(\w*)\n(.*?)^```", text, re.M | re.S)


def blocks_in(page):
    cells = json.loads((ROOT / f"nbs/{page}.ipynb").read_bytes())["cells"]
    return blocks_of("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown"))


def lay_out_what_the_pages_name(folder):
    scenes = sn.shapes(16)
    for name in ("my_images", "my_masks", "more_images", "scenes", "sprites", "arc/training"):
        (folder / name).mkdir(parents=True)
    for index, (image, grid) in enumerate(zip(scenes, sn.shapes(16, "categorical", sides=(16, 24)))):
        for name in ("my_images", "more_images", "scenes"):
            as_picture(image).save(folder / f"{name}/{index}.png")
        Image.fromarray((scenes.instances(index) + 1).byte().numpy()).save(folder / f"my_masks/{index}.png")
        (folder / f"arc/training/{index}.json").write_text(json.dumps({"train": [{"input": grid.tolist()}]}))
    for index, outline in enumerate(scenes.outlines):
        Image.fromarray(outline.numpy()).save(folder / f"sprites/{index}.png")


def run_line(words, scae, folder):
    if words[:2] == ["scae", "app"]:
        with serving(sys.executable, "-m", "scae_nb", *words[1:], "--port={port}") as address:
            assert urlopen(f"{address}/_stcore/health").read() == b"ok"
    elif words[0] == "scae":
        line = re.sub(r" --minutes \S+", "", " ".join(words[1:])) + " --minutes 0.01" * (words[1] == "train")
        status, _, said = scae(line + " --refine 0" * (words[1] == "eval"))
        assert status == 0, said
    elif words == ["make", "test"]:  # which is running this
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True)
    elif words == ["make", "demo"]:
        subprocess.run([*words, "MINUTES=0.01", f"RUN={folder}/demo"], cwd=ROOT, check=True)
        assert (folder / "demo/report.html").exists()
    else:  # the requirements are here already; benchmarks/install.py starts from nothing
        assert words[0] == "pip"
        shutil.copytree(
            ROOT,
            folder / "clone",
            ignore=shutil.ignore_patterns(".*", "_docs", "_proc", "nbs", "data*", "runs", "build"),
        )
        shutil.copytree(ROOT / "scae_nb", folder / "clone/scae_nb", dirs_exist_ok=True)
        offline = ["--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"]
        subprocess.run([sys.executable, "-m", *words, *offline], cwd=folder / "clone", check=True)
        assert 0 < (folder / "site/scae_nb/trained/model.safetensors").stat().st_size < 2e6


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(page, scae, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    lay_out_what_the_pages_name(tmp_path)
    names = {}
    assert blocks_in(page)
    for language, text in blocks_in(page):
        if language == "python":
            exec(text, names)
        else:
            for line in text.splitlines():
                run_line(shlex.split(line, comments=True), scae, tmp_path)


def test_the_readme_is_the_front_page():
    assert blocks_of((ROOT / "README.md").read_text("utf-8")) == blocks_in("index")


@pytest.mark.parametrize("page", ["08_commands", "09_settings", "12_results"])
def test_a_page_that_code_makes_is_not_stale(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT / "nbs/guides")
    cells = [each for each in json.loads(Path(f"{page}.ipynb").read_bytes())["cells"] if each["cell_type"] == "code"]
    made = []
    monkeypatch.setattr("IPython.display.Markdown", made.append)
    exec("\n".join("".join(each["source"]) for each in cells), {})
    stored = "".join("".join(each.get("text") or each["data"]["text/markdown"]) for each in cells[-1]["outputs"])
    assert stored.split() == "".join([*made, capsys.readouterr().out]).split()
