"""Classifiers and GANs on users' files, through the command line and the `Learner`."""

import json
import shutil

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback
from PIL import Image

import scae_nb as sn
from scae_nb.data.examples import small_digits
from scae_nb.data.splits import splits
from scae_nb.training import runs
from scae_nb.training.checkpoints import Checkpoints

COLORS = {"<b>red": (220, 30, 30), "vert clair": (30, 220, 30), "$\\bleu$": (30, 30, 220)}


def class_folders(root, n=12, size=(32, 48), below=""):
    random = np.random.default_rng(n)
    for name, color in COLORS.items():
        (root / name / below).mkdir(parents=True)
        for index in range(n):
            pixels = np.clip(color + random.normal(0, 25, (*size, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / below / f"{index}.png")
    return root


@pytest.mark.parametrize(
    "name, pictures",
    [("capsnet", {"reconstructions", "dimensions", "couplings"}), ("p4cnn", {"filters", "turning", "angles"})],
)
def test_class_folders_train_and_each_file_gets_its_name(name, pictures, scae, tmp_path):
    class_folders(tmp_path / "photos")
    small = "--set batch_size=8" + " --set lr=0.003" * (name == "p4cnn")  # its own rate is for batches of 128
    status, _, said = scae(f"train photos --model {name} --out run --epochs 4 {small}")
    assert status == 0 and "3 classes" in said
    assert {path.stem for path in (tmp_path / "run").glob("*.png")} == pictures | {"curves", "confusion"}
    class_folders(tmp_path / "other", 2, (200, 90))
    lines = [json.loads(line) for line in scae("predict run other")[1].splitlines()]
    assert len(lines) == 6 and all(line["file"].split("/")[1] == line["label"] for line in lines)
    assert all(line["scores"].keys() == COLORS.keys() for line in lines)
    shutil.rmtree(tmp_path / "other/$\\bleu$")  # the first class: the others must keep their outputs
    assert json.loads(scae("eval run other")[1]) == {"accuracy": 1, "n_images": 4, "n_trained_on": 0}
    assert json.loads(scae("eval run")[1]) == {"accuracy": 1, "n_images": 3, "n_trained_on": 0}
    (tmp_path / "other/<b>red").rename(tmp_path / "other/rouge")
    assert "does not know the class 'rouge'" in scae("eval run other")[2]


def test_a_class_is_the_first_folder_below_the_split(tmp_path):
    for split, n in ("Training", 5), ("val", 2), ("test", 1):
        class_folders(tmp_path / split, n, (8, 8), below="indoors")
    train, test = splits(tmp_path, {})
    assert (len(train), len(test), train.classes()) == (15, 3, sorted(COLORS))
    shutil.rmtree(tmp_path / "test")
    assert [len(each) for each in splits(tmp_path, {})] == [15, 6]


def test_a_train_is_a_class_beside_other_vehicles(tmp_path):
    (class_folders(tmp_path / "all", 4, (8, 8)) / "<b>red").rename(tmp_path / "all/train")
    assert "train" in sn.read_images(tmp_path / "all").classes()
    for split in ("train", "test"):
        shutil.copytree(tmp_path / "all", tmp_path / "split" / split)
    assert splits(tmp_path / "split", {})[1].classes() == sn.read_images(tmp_path / "all").classes()


def test_mistakes_get_a_message(scae, tmp_path, photos):
    class_folders(tmp_path / "small", 2, (16, 16))
    shutil.copy(photos / "00.png", class_folders(tmp_path / "loose", 2))
    np.savez(tmp_path / "grids.npz", images=np.ones((12, 20, 20), int), labels=np.arange(12) % 2)
    for line, message in {
        "small": "at least 17 × 17",
        "photos": "two or more classes",
        "loose": "00.png",
        "grids.npz": "mono or RGB",
        "small --set image_size=20 --set n_classes=2": "have 3 classes",
        "small --set n_templates=3": "no setting called 'n_templates'",
        "small --set channels=2": "1 or 3 channels",
    }.items():
        status, _, said = scae(f"train {line} --model capsnet --out run --epochs 1")
        assert status == 2 and message in said and not (tmp_path / "run").exists(), line


def test_numbered_classes_keep_their_numbers():
    pairs = [(torch.full((1, 8, 8), label / 12), torch.tensor(label)) for label in (2, 11) * 10]
    learn = sn.learner(pairs, "capsnet-lite", color="rgb")
    images, labels = learn.dls.train.one_batch()
    assert learn.model.config.n_classes == 12 and images.shape[1] == 3
    assert torch.equal((12 * images[:, 0, 0, 0]).round(), labels)


def test_a_built_model_takes_the_names_and_keeps_its_size(tmp_path):
    model = sn.build("capsnet-lite", n_classes=3, channels=1, image_size=12)
    learn = sn.learner(class_folders(tmp_path), model, image_size=12)
    assert model.class_names == sorted(COLORS) and learn.dls.train.one_batch()[0].shape[1:] == (1, 12, 12)


def test_cifar10_is_read_with_its_class_names(monkeypatch):
    class Stand:
        def __init__(self, root, train, download):
            self.data, self.targets = np.full((4, 32, 32, 3), 51, np.uint8), [1, 0, 1, 1]
            self.classes = ["airplane", "automobile"]

    monkeypatch.setattr("torchvision.datasets.CIFAR10", Stand)
    learn = sn.learner("cifar10", "capsnet-lite")
    assert learn.model.class_names == ["airplane", "automobile"] and learn.test_images.label(0) == "automobile"
    assert torch.equal(learn.test_images[0], torch.full((3, 32, 32), 0.2))


@pytest.mark.parametrize("name", ["capsnet-lite", "p4cnn-drop", "gan"])
def test_a_stopped_run_resumes_to_the_same_weights(name, tmp_path, monkeypatch):
    images, labels = zip(*small_digits()[:40])
    np.savez(tmp_path / "digits.npz", images=torch.stack(images).numpy(), labels=labels)
    source, options = str(tmp_path / "digits.npz"), {"model": name, "epochs": 3, "batch_size": 12}
    whole, before_batch = runs.train(source, tmp_path / "whole", **options).model, Checkpoints.before_batch

    def stopping(self):
        self.stopping = self.train_iter == 4
        before_batch(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "before_batch", stopping)
        runs.train(source, tmp_path / "cut", **options)
    runs.train(source, tmp_path / "cut", resume=True)
    torch.testing.assert_close(sn.load(tmp_path / "cut").state_dict(), whole.cpu().state_dict(), atol=0, rtol=0)
    if name == "gan":
        assert Image.open(tmp_path / "cut/samples.gif").n_frames == 3


def test_a_gan_refuses_to_predict_and_is_scored(scae, photos, monkeypatch):
    monkeypatch.setattr("scae_nb.training.gan_metrics.score_samples.__defaults__", (5,))
    assert scae("train photos --model gan-p4 --out run --minutes 0.01 --set image_size=28")[0] == 0
    status, _, said = scae("predict run photos")
    assert status == 2 and "GAN" in said
    scores = json.loads(scae("eval run")[1])
    assert scores.keys() == {"frechet", "real_frechet", "n_images", "n_trained_on"} and scores["frechet"] > 0


def test_the_published_schedule_cuts_the_rate_three_times():
    class Rates(Callback):
        seen = []

        def before_step(self):
            self.seen.append(self.opt.opt.param_groups[0]["lr"])

    learn = sn.learner(small_digits()[:8], "allcnn", widths=(2, 2), batch_size=1, image_size=8)
    runs.fit(learn, epochs=2, cbs=(Rates(),))
    assert Rates.seen == pytest.approx([0.05] * 10 + [0.005] * 2 + [0.0005] * 2 + [0.00005] * 2)
