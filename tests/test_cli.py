"""The command line."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import scae_nb as sn
from scae_nb.ui.cli import main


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
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, image in enumerate(sn.shapes(20)):
        Image.fromarray((255 * image).byte().permute(1, 2, 0).numpy()).save(tmp_path / f"photos/{index:02}.png")
    return tmp_path / "photos"


def test_train_predict_eval(scae, photos, tmp_path, monkeypatch):
    status, out, err = scae("train photos --out run --epochs 1 --set n_templates=5 --set batch_size=6")
    assert (status, out) == (0, "") and "18 rgb images" in err
    assert sn.load("run").config.n_templates == 5
    assert {"templates.png", "reconstructions.png", "segmentations.png"} < {
        path.name for path in tmp_path.glob("run/*")
    }

    lines = [json.loads(line) for line in scae("predict run photos")[1].splitlines()]
    assert [line["file"] for line in lines] == [f"photos/{index:02}.png" for index in range(20)]
    scene = sn.load("run").parse(sn.read_images(photos)[3][None])
    poses = torch.tensor([part["pose"] for part in lines[3]["parts"]])
    torch.testing.assert_close(poses, scene.parts.pose[scene.parts.presence > 0], atol=1e-3, rtol=0)

    monkeypatch.chdir(photos)
    assert json.loads(scae("eval ../run")[1])["psnr"] > 15

    saved = (tmp_path / "run/model.safetensors").read_bytes()
    status, _, err = scae("train shapes --out ../run")
    assert status == 2 and "already holds a run" in err and (tmp_path / "run/model.safetensors").read_bytes() == saved


def test_minutes_run_the_whole_schedule(scae, tmp_path):
    (tmp_path / "grid.json").write_text("[[0, 0, 0], [0, 4, 0]]")
    assert scae("train grid.json --out run --minutes 0.05")[0] == 0
    assert sn.load("run").progress > 0.5
    assert json.loads(scae("eval run")[1])["exact_grids"] == 1


def test_mnist_is_read_from_scae_data(scae, tmp_path, monkeypatch):
    (tmp_path / "sets/MNIST/raw").mkdir(parents=True)
    for split, n in (("train", 20), ("t10k", 3)):
        for kind, shape in (("images-idx3", (n, 28, 28)), ("labels-idx1", (n,))):
            header = np.array([2048 + len(shape), *shape], ">i4").tobytes()
            (tmp_path / f"sets/MNIST/raw/{split}-{kind}-ubyte").write_bytes(
                header + np.random.default_rng(0).bytes(np.prod(shape))
            )
    monkeypatch.setenv("SCAE_DATA", "sets")
    assert "20 mono images (3 held out)" in scae("train mnist --out run --epochs 1")[2]
    assert len(scae("predict run mnist")[1].splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere --out run", "no file or folder at nowhere"),
        ("train . --out run", "holds no images"),
        ("train shapes --out run --set colour=mono", "nearest is 'color'"),
        ("train shapes --out run --set color=grey", "'rgb'"),
        ("train shapes --out run --set n_affine=0", "from 1 to 512"),
        ("train shapes --out run --set max_side=big", "max_side"),
        ("train shapes --out run --set color=categorical --set n_colors=x", "n_colors"),
        ("train shapes --out run --set batch_size=many", "whole number"),
        ("train shapes --out run --set color=categorical --set alpha=false", "derive alpha"),
        ("train shapes --out run --model scea", "nearest is 'scae'"),
        ("train shapes --out run --epochs 1 --minutes 1", "either"),
        ("train shapes --out run --minutes 0", "above 0"),
        ("predict run shapes", "no saved model"),
    ],
)
def test_mistakes(scae, tmp_path, line, message):
    status, out, err = scae(line)
    assert (status, out) == (2, "") and message in err and len(err.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_a_broken_file_stops_a_run_before_it_starts(scae, photos, tmp_path):
    (photos / "07.png").write_bytes((photos / "07.png").read_bytes()[:200])
    status, _, err = scae("train photos --out run")
    assert status == 2 and "07.png" in err and not (tmp_path / "run").exists()


def test_fine_tuning_and_own_masks(scae, photos, tmp_path):
    sn.save(sn.build("scae", n_templates=5), "first")
    assert scae("train photos --model first --out second --epochs 1 --set lr=1e-5")[0] == 0
    first, second = (sn.load(run).templates.logits for run in ("first", "second"))
    assert 0 < (first - second).abs().max() < 0.01

    (tmp_path / "masks").mkdir()
    for index in range(20):
        Image.fromarray((sn.shapes(20).instances(index) + 1).byte().numpy()).save(tmp_path / f"masks/{index:02}.png")
    assert json.loads(scae("eval second photos --masks masks --refine 0")[1])["ari_fg"] > 0.4


@pytest.mark.parametrize(("model", "source"), [("scae-mnist", "photos"), ("scae-arc", "grid.json")])
def test_presets(scae, photos, tmp_path, model, source):
    (tmp_path / "grid.json").write_text("[[0, 0, 0], [0, 4, 0]]")
    assert scae(f"train {source} --model {model} --out run --epochs 1")[0] == 0
    assert sn.load("run").name == model and not sn.load("run").config.whole_parts
