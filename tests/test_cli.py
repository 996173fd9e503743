"""The command line."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

import scae_nb as sn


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
    assert status == 2 and "--resume" in err and (tmp_path / "run/model.safetensors").read_bytes() == saved


def test_minutes_run_the_whole_schedule(scae, tmp_path):
    (tmp_path / "grid.json").write_text("[[0, 0, 0], [0, 4, 0]]")
    assert scae("train grid.json --out run --minutes 0.05")[0] == 0
    assert sn.load("run").progress > 0.5
    assert json.loads(scae("eval run")[1])["exact_grids"] == 1


def write_idx(folder, split, images, labels):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
        header = np.array([2048 + array.ndim, *array.shape], ">i4").tobytes()
        (folder / f"{split}-{kind}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())


def bars(n):
    """Upright and lying bars, and which each is."""
    labels, images = np.arange(n) % 2, np.zeros((n, 28, 28), np.uint8)
    images[:, 0, 0] = n  # so that no two sets share an image
    for image, label, place in zip(images, labels, np.random.default_rng(n).integers(6, 18, n)):
        (image if label else image.T)[4:24, place : place + 3] = 255
    return images, labels


@pytest.mark.parametrize(("name", "folder"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")])
def test_named_sets_are_read_from_scae_data(scae, tmp_path, monkeypatch, name, folder):
    for split, n in (("train", 40), ("t10k", 6)):
        write_idx(tmp_path / f"sets/{folder}/raw", split, *bars(n))
    monkeypatch.setenv("SCAE_DATA", "sets")
    assert "40 mono images (6 held out)" in scae(f"train {name} --model scae-mnist --out run --epochs 12")[2]
    assert {"owners.png", "votes.png", "objects.png"} < {path.name for path in tmp_path.glob("run/*")}
    assert len(scae(f"predict run {name}")[1].splitlines()) == 6
    assert json.loads(scae("eval run")[1])["linear_accuracy"] == 1

    images, labels = bars(10)
    np.savez("swapped.npz", images=images, labels=1 - labels)  # the run's own training split names the classes
    scores = json.loads(scae("eval run swapped.npz")[1])
    assert scores["linear_accuracy"] == 0 and scores["cluster_accuracy"] <= 0.5


def test_svhn(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3, 5), dtype=np.uint8)
    savemat(tmp_path / "test_32x32.mat", {"X": pixels, "y": [[10], [1], [2], [3], [9]]})
    monkeypatch.setenv("SCAE_DATA", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.SVHN.download", lambda _: None)
    monkeypatch.setattr("torchvision.datasets.SVHN._check_integrity", lambda _: True)
    images = sn.read_images("svhn")
    assert [images.label(index) for index in range(5)] == list("01239")
    torch.testing.assert_close(images[4], torch.tensor(pixels[..., 4]).permute(2, 0, 1) / 255)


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


@pytest.mark.parametrize(
    ("model", "source"),
    [("scae-mnist", "photos"), ("scae-plain", "photos"), ("scae-paper", "photos"), ("scae-arc", "grid.json")],
)
def test_presets(scae, photos, tmp_path, model, source):
    (tmp_path / "grid.json").write_text("[[0, 0, 0], [0, 4, 0]]")
    assert scae(f"train {source} --model {model} --out run --epochs 1")[0] == 0
    assert sn.load("run").name == model and not sn.load("run").config.whole_parts


def test_many_files_are_shared_among_processes_in_order(scae, tmp_path):
    (tmp_path / "many").mkdir()
    for index in range(600):
        Image.new("L", (28, 28), index % 256).save(tmp_path / f"many/{index:03}.png")
    sn.save(sn.build("z2cnn"), "run")
    alone = [json.loads(line) for line in scae("predict run many")[1].splitlines()]
    (tmp_path / "many/599.png").write_bytes(b"not an image")
    command, two = [sys.executable, "-m", "scae_nb", "predict", "run", "many"], {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, env=os.environ | two, capture_output=True, text=True)
    shared = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 2 and done.stderr.startswith("scae: Cannot read many/599.png") and len(shared) == 512
    for ours, theirs in zip(shared, alone):
        assert ours["file"] == theirs["file"] and ours["scores"] == pytest.approx(theirs["scores"], abs=1e-5)
