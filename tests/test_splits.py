"""No image that was trained on is scored as held out, and folders mean what their owners meant."""

import json
import os
import re
import shutil
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torchvision.datasets import ImageFolder
from torchvision.transforms import Compose, RandomHorizontalFlip, ToTensor

import scae_nb as sn
from scae_nb.data.images import shuffled
from scae_nb.data.splits import splits
from scae_nb.models.saving import PRETRAINED, _checksum
from scae_nb.models.scoring import held_out_by
from scae_nb.training import runs
from scae_nb.training.batches import LabelledBatches
from scae_nb.training.checkpoints import Checkpoints

COLORS = {"cat": (200, 40, 40), "dog": (40, 200, 40), "owl": (40, 40, 200)}
numbers = count(1)


def draw(path, color=(90, 90, 90)):
    """A new image, whose first pixel holds its number."""
    number = next(numbers)
    pixels = np.clip(color + np.random.default_rng(number).normal(0, 20, (8, 8, 3)), 0, 255).astype(np.uint8)
    pixels[0, 0] = number // 256, number % 256, 0
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def fill(root, *folders, n=6):
    for folder in folders:
        for index in range(n):
            draw(Path(root, folder, f"{index}.png"), next((v for k, v in COLORS.items() if k in folder), (90, 90, 90)))
    return root


def numbers_in(images):
    return {256 * round(255 * float(each[0, 0, 0])) + round(255 * float(each[1, 0, 0])) for each in images}


def files_of(images):
    return [Path(images.origin(index)["file"]) for index in range(len(images))]


def change(root, kind, pick, name):
    files = sorted(root.rglob("*.*"))
    file, folders = files[pick % len(files)], sorted({each.parent for each in files})
    target = folders[name % len(folders)] / f"{name}-{next(numbers)}.png"
    if kind == "add":
        draw(target)
    elif kind == "remove":
        file.unlink()
    elif kind == "rename":
        file.rename(file.with_name(target.stem + file.suffix))
    elif kind == "move":
        file.rename(target.with_suffix(file.suffix))
    elif kind == "copy":
        shutil.copy(file, target.with_suffix(file.suffix))
    else:
        Image.open(file).save(target.with_suffix(".bmp"))


KINDS = st.sampled_from(["add", "remove", "rename", "move", "copy", "convert"])
CHANGES = st.lists(st.tuples(KINDS, st.integers(0, 999), st.integers(0, 9)), min_size=1, max_size=8)
LAYOUTS = [("cat", "dog"), ("train/cat", "train/dog", "test/cat", "test/dog")]


@settings(max_examples=12)
@given(st.sampled_from(LAYOUTS), CHANGES, CHANGES, CHANGES)
def test_no_trained_on_image_is_ever_held_out(layout, before_resuming, before_scoring, before_tuning):
    """What was trained on is taken from the batches themselves, and not from the library's own record."""
    trained, collate, before_batch = set(), LabelledBatches.collate, Checkpoints.before_batch

    def watched(self, *arguments):
        batch = collate(self, *arguments)
        trained.update(numbers_in(batch[0]) if self.shuffle else ())
        return batch

    def stopping(self):
        self.stopping = self.train_iter == 3
        before_batch(self)

    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        root, run = fill(Path(folder, "data"), *layout, n=60 // len(layout)), Path(folder, "run")
        patch.setattr(LabelledBatches, "collate", watched)
        patch.setattr(runs, "_conclude", lambda *_: None)
        with patch.context() as stop, pytest.raises(KeyboardInterrupt):
            stop.setattr(Checkpoints, "before_batch", stopping)
            runs.train(str(root), run, model="allcnn", widths=(2, 2), epochs=5)
        for each in before_resuming:
            change(root, *each)
        resumed = runs.train(str(root), run, resume=True).test_images
        assert len(trained) >= 20 and not trained & numbers_in(resumed)
        for each in before_scoring:
            change(root, *each)
        assert not trained & numbers_in(held_out_by(sn.load(run), run))
        for each in before_tuning:
            change(root, *each)
        tuned = runs.train(str(root), Path(folder, "tuned"), model=str(run), epochs=2)
        assert not trained & numbers_in(tuned.test_images)
        assert not trained & numbers_in(held_out_by(sn.load(Path(folder, "tuned")), Path(folder, "tuned")))


@pytest.fixture
def run(scae, tmp_path):
    fill(tmp_path / "pets", *COLORS, n=12)
    assert scae("train pets --model allcnn --set widths=4,4 --set shift=0 --epochs 25 --out run")[0] == 0
    return Path("run")


def as_format_1(run):
    """Take the history out of a run's files, and split by position."""
    for path in run.glob("*.safetensors"):
        tensors = {name: each for name, each in load_file(path).items() if not name.startswith("history/")}
        with safe_open(path, "pt") as file:
            metadata = {name: each for name, each in file.metadata().items() if name not in ("history", "checksum")}
        metadata["format_version"] = "1"
        save_file(tensors, path, metadata | {"checksum": _checksum(metadata, tensors)})
    time.sleep(0.02)  # the clocks of files are coarse
    files = sorted(map(str, Path("pets").rglob("*.png")))
    return {Path(files[index]).resolve() for index in shuffled(36)[:3]}


def test_eval_counts_what_was_trained_on_and_matches_classes_by_name(run, scae):
    status, out, said = scae("eval run pets")
    assert json.loads(out) == {"accuracy": 1, "n_images": 36, "n_trained_on": 33} and "33 of these 36" in said
    fill("one", "owl/indoors")
    fill("two", "dog", "owl")
    for source in ("one", "one/owl"):
        assert json.loads(scae(f"eval run {source}")[1]) == {"accuracy": 1, "n_images": 6, "n_trained_on": 0}
    model, folder = sn.load(run), ImageFolder("two", ToTensor())
    for source in (folder, ImageFolder("two"), torch.utils.data.Subset(folder, [0, 7])):
        assert sn.evaluate(model, source)["accuracy"] == 1
    flipping = ImageFolder("pets", Compose([RandomHorizontalFlip(), ToTensor()]))
    assert sn.evaluate(model, flipping)["n_trained_on"] == 33
    with pytest.raises(ValueError, match="does not know the class 'a'"):
        sn.evaluate(model, ImageFolder(fill("other", "a", "b", "c")))

    fill("few", "cat", "dog", n=2)
    assert scae("train few --model allcnn --set widths=2,2 --epochs 1 --out small")[0] == 0
    assert json.loads(scae("eval small")[1])["n_trained_on"] == 4
    assert "4 of which were trained on" in Path("small/report.html").read_text()


def test_a_format_1_run_keeps_its_held_out_images(run, scae):
    expected = as_format_1(run)
    assert set(files_of(held_out_by(sn.load(run), run))) == expected
    fill("pets", "cat/new", n=2)
    assert set(files_of(held_out_by(sn.load(run), run))) == expected
    tuned = {each.resolve() for each in files_of(sn.learner("pets", sn.load(run)).test_images)}
    assert tuned == expected
    Path("pets/cat/0.png").rename("pets/dog/moved.png")
    status, _, said = scae("eval run")
    assert status == 2 and "has changed since this run" in said
    learn = sn.learner("pets", sn.load(run))
    assert learn.test_images is learn.train_images and not len(learn.model.history.held_out)


def test_a_run_whose_held_out_images_are_gone_is_not_scored_on_others(run, scae):
    for path in files_of(held_out_by(sn.load(run), run)):
        path.unlink()
    status, _, said = scae("eval run")
    assert status == 2 and "None of the images that this run held out" in said


def task(number):
    grids = np.random.default_rng(number).integers(10, size=(4, 3, 4)).tolist()
    return {"train": [{"input": grids[0], "output": grids[1]}], "test": [{"input": grids[2], "output": grids[3]}]}


@pytest.mark.parametrize("shape", [list, lambda tasks: {f"{n:08}": each for n, each in enumerate(tasks)}])
def test_tasks_in_one_file_are_held_out_whole(tmp_path, shape):
    (tmp_path / "all.json").write_text(json.dumps(shape(map(task, range(24)))))
    train, test = (
        {each.origin(index)["grid"].split("/")[1] for index in range(len(each))} for each in splits(tmp_path, {})
    )
    assert (len(train), len(test)) == (21, 3) and not train & test


def test_arcs_own_folders_with_strays(tmp_path):
    for number in range(12):
        folder = tmp_path / "data" / ("evaluation" if number < 4 else "training")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.json").write_text(json.dumps(task(number)))
    draw(tmp_path / "apps/logo.png")
    (tmp_path / "package.json").write_text('{"name": "arc"}')
    train, test = splits(tmp_path, {})
    assert (len(train), len(test)) == (32, 16) and {each.parent.name for each in files_of(test)} == {"evaluation"}


def test_challenges_and_solutions_of_one_task_stay_together(tmp_path):
    (tmp_path / "challenges.json").write_text(json.dumps({f"t{n}": task(n) for n in range(16)}))
    solutions = {f"t{n}": [task(100 + n)["test"][0]["output"]] for n in range(16)}
    (tmp_path / "solutions.json").write_text(json.dumps(solutions))
    test = splits(tmp_path, {})[1]
    assert len(test) == 10 and {test.origin(index)["grid"].split("/")[1] for index in range(10)} == {"t14", "t15"}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set/{}", "test_set/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("train/{}", "eval/{}"),
        ("{}/train", "{}/test"),
        ("images/Train2017/{}", "images/Val2017/{}"),
        ("{}_train", "{}_test"),
        ("Training Data/{}/indoors", "testset/{}"),
    ],
)
def test_the_real_classes_and_split(tmp_path, train, test):
    fill(tmp_path, *(each.format(name) for each in (train, test) for name in ("cat", "dog")))
    draw(tmp_path / "preview.jpg")
    learn = sn.learner(tmp_path, "allcnn", widths=(2, 2))
    assert learn.model.class_names == ["cat", "dog"]
    for images, pattern in ((learn.train_images, train), (learn.test_images, test)):
        expected = {tmp_path / pattern.format(name) for name in ("cat", "dog")}
        assert len(images) == 12 and {each.parent for each in files_of(images)} == expected
        assert all(images.label(index) in str(file) for index, file in enumerate(files_of(images)))
    assert sn.evaluate(learn.model, tmp_path)["n_images"] == 24


@pytest.mark.parametrize("unlabelled", ["test", "test/unknown"])
def test_unlabelled_test_images_are_left_out_for_a_classifier_only(tmp_path, unlabelled):
    fill(tmp_path, "train/cat", "train/dog", unlabelled, n=10)
    learn = sn.learner(tmp_path, "allcnn", widths=(2, 2))
    assert (len(learn.train_images), len(learn.test_images)) == (18, 2)
    assert [len(each) for each in splits(tmp_path, {})] == [20, 10]


def test_a_stray_above_the_classes_and_a_half_split_folder(tmp_path):
    fill(tmp_path / "a", "images/cat", "images/dog")
    draw(tmp_path / "a/preview.jpg")
    assert sn.learner(tmp_path / "a", "allcnn", widths=(2, 2)).model.class_names == ["cat", "dog"]
    with pytest.raises(ValueError, match="dog is in neither"):
        sn.learner(fill(tmp_path / "b", "cat/train", "cat/test", "dog"), "allcnn")


def test_a_copy_of_a_test_image_is_not_trained_on(tmp_path):
    fill(tmp_path, "train", "test")
    Image.open(tmp_path / "test/0.png").save(tmp_path / "train/copy.bmp")
    assert [len(each) for each in splits(tmp_path, {})] == [6, 6]


@pytest.mark.parametrize("masks", ["ds/masks/{}.png", "ds/truth_v2/{}.png", "ds/{}_mask.png"])
def test_masks_and_exports_are_not_images(scae, masks):
    fill("ds", "", n=3)
    for index in range(3):
        Path(masks.format(index)).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), 1).save(masks.format(index))
    assert scae(f"export {PRETRAINED} --out ds/drawings")[0] == 0
    scores = json.loads(scae(f"eval {PRETRAINED} ds --refine 0 --masks {os.path.dirname(masks)}")[1])
    assert scores["n_images"] == 3 and "f1" in scores
    assert len(sn.read_images(fill("pair", "images", "labels"))) == 6
    assert sn.read_images(fill("faces", "mask", "no_mask")).classes() == ["mask", "no_mask"]


def test_the_report_has_the_figures_of_eval_or_says_its_sample(scae, tmp_path):
    (tmp_path / "tasks").mkdir()
    for number in range(16):
        (tmp_path / f"tasks/{number}.json").write_text(json.dumps(task(number)))
    assert scae("train tasks --out run --epochs 1")[0] == 0
    page, scores = Path("run/report.html").read_text(), json.loads(scae("eval run")[1])
    assert "On all 8 categorical images, held out" in page and f"<td>{scores['cell_accuracy']:.4g}</td>" in page
    best, worst = (set(re.findall("<figcaption>(.*?json.*?)<", each)) for each in page.split("Worst reconstructions"))
    assert len(best) == len(worst) == 4 and not best & worst
