"""fastai's own tools, on every family of models for which they make sense."""

import pytest
import torch
from fastai.callback.core import Callback
from fastai.callback.mixup import CutMix, MixUp
from fastai.callback.tracker import EarlyStoppingCallback, ReduceLROnPlateau, SaveModelCallback
from fastai.interpret import ClassificationInterpretation
from fastai.learner import load_learner
from fastai.metrics import error_rate, mse
from matplotlib import pyplot as plt
from torch import nn
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.data.examples import small_digits

SCAES, CLASSIFIERS = ["regions", "detector"], ["capsnet-lite", "p4cnn", "own"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def learner(kind, **options):
    if kind in SCAES:
        scenes = sn.shapes(40, sides=(20, 26), objects=(1, 2))
        return sn.learner(list(scenes), proposals=kind, bs=2 if kind == "detector" else 4, **options)
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 10)) if kind == "own" else kind
    return sn.learner([(image, f"is {label}") for image, label in small_digits()[:100]], model, bs=16, **options)


class Hypers(Callback):
    def before_fit(self):
        self.seen = []

    def before_step(self):
        self.seen.append([(group["lr"], group["betas"][0]) for group in self.opt.opt.param_groups])


@pytest.mark.parametrize("kind", [*SCAES, "p4cnn"])
def test_lr_find_suggests_a_rate_and_leaves_the_model_alone(kind):
    learn = learner(kind)
    before = {name: each.clone() for name, each in learn.model.state_dict().items()}
    assert 1e-7 < learn.lr_find(num_it=60).valley < 10 and len(learn.recorder.lrs) > 30
    assert_close(learn.model.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize(("kind", "epochs"), [("regions", 12), ("detector", 3)])
def test_without_learning_the_validation_loss_is_constant(kind, epochs):
    learn = learner(kind)
    learn.fit(epochs, 0.0)
    assert len({row[1] for row in learn.recorder.values}) == 1


def test_early_stopping_and_the_best_model():
    learn = learner("regions", cbs=[EarlyStoppingCallback(patience=2), SaveModelCallback()])
    learn.fit(9, 0.0)
    assert len(learn.recorder.values) == 3 and (learn.path / "models/model.pth").exists()


@pytest.mark.parametrize("kind", ["regions", "p4cnn"])
def test_the_rate_falls_on_a_plateau(kind):
    learn = learner(kind, cbs=Hypers())
    learn.fit(3, 1e-3, cbs=ReduceLROnPlateau(min_delta=1e9, factor=10))
    first, *_, last = learn.hypers.seen
    assert [rate for rate, _ in last] == pytest.approx([rate / 10 for rate, _ in first])


def test_one_cycle_keeps_a_gans_momentum():
    learn = learner("gan", cbs=Hypers())
    learn.fit_one_cycle(1)
    assert [momentum for step in learn.hypers.seen for _, momentum in step] == pytest.approx([0.5] * 10)


@pytest.mark.parametrize("kind", [*SCAES, *CLASSIFIERS, "gan"])
def test_two_fits_then_every_way_to_look_and_an_export(kind, recwarn):
    learn = learner(kind)
    learn.fit(1)
    learn.fit_one_cycle(1)
    assert [str(each.message) for each in recwarn if each.category is UserWarning] == []
    learn.dls.show_batch(max_n=2)
    assert sum(bool(ax.images) for ax in plt.gcf().axes) == 2
    learn.show_results(max_n=2)
    assert f"Total params: {sum(each.numel() for each in learn.model.parameters()):,}" in learn.summary()
    learn.export()
    again, image = load_learner("export.pkl"), learn.test_images[0]
    assert again.train_images is None and learn.train_images is not None
    if kind == "gan":
        assert_close(again.model.sample(2, seed=0), learn.model.sample(2, seed=0))
        return
    assert_close(again.predict(image)[2], learn.predict(image)[2])
    answers, truth, decoded, losses = learn.get_preds(with_decoded=True, with_loss=True)
    assert len(answers) == len(truth) == len(decoded) == len(losses) == len(learn.test_images)
    first = again.get_preds(dl=again.dls.test_dl([image]))[0][0]
    assert_close(first, learn.predict(image)[0 if kind in SCAES else 2], atol=1e-3, rtol=0)
    assert_close(answers[0][tuple(map(slice, first.shape))], first, atol=1e-3, rtol=0)


@pytest.mark.parametrize("mix", [MixUp, CutMix])
@pytest.mark.parametrize("kind", ["capsnet-lite", "own"])
def test_mixing(kind, mix):
    learn = learner(kind, cbs=mix(), lr=0.003)
    before = learn.validate()[0]
    learn.fit(4)
    assert learn.validate()[0] < before
    with pytest.raises(ValueError, match="only a classifier"):
        learner("regions").fit(1, cbs=mix())


@pytest.mark.parametrize("kind", ["capsnet-lite", "own"])
def test_interpretation(kind):
    learn = learner(kind, metrics=error_rate)
    learn.fit(1)
    found, (*_, accuracy, error) = ClassificationInterpretation.from_learner(learn), learn.validate()
    assert found.confusion_matrix().trace() / 10 == pytest.approx(accuracy) == pytest.approx(1 - error)
    assert all(true.startswith("is ") for true, *_ in found.most_confused())
    found.plot_top_losses(4)
    worst = int(found.top_losses(1)[1])
    assert f"/{learn.test_images.label(worst)} / " in plt.gcf().axes[0].get_title()
    found.plot_confusion_matrix()
    found.show_results([0, 1])
    found.print_classification_report()


def test_an_scaes_own_metric_sees_redrawn_images():
    learn = learner("regions", metrics=[mse, lambda redrawn, _: redrawn.scene.foreground.sum(1).float().mean()])
    *_, error, parts = learn.validate()
    assert 0 < error < torch.stack([each.var() for each in learn.test_images]).mean() and parts >= 1
