"""The Learner."""

import pytest
import torch
from fastai.callback.core import Callback
from fastai.callback.fp16 import MixedPrecision
from fastai.learner import Learner
from fastai.torch_core import TensorImage

import scae_nb as sn


def small(**settings):
    return sn.learner(list(sn.shapes(24, sides=(20, 26), objects=(1, 2))), batch_size=4, **settings)


def test_the_same_seed_gives_the_same_weights():
    def weights(seed):
        learn = small(seed=seed)
        learn.fit_one_cycle(2)
        return torch.cat([each.flatten() for each in learn.model.parameters()])

    assert torch.equal(weights(1), weights(1)) and not torch.equal(weights(1), weights(2))


@pytest.mark.parametrize("schedule", ["fit", "fit_one_cycle", "fit_flat_cos"])
def test_templates_keep_their_rate_and_never_decay(schedule):
    class Watch(Callback):
        def before_step(self):
            seen.append([(group["lr"], group["weight_decay"]) for group in self.opt.opt.param_groups])

    learn, seen = small(), []
    assert isinstance(learn, Learner)
    getattr(learn, schedule)(1, 1e-4, wd=0.3, cbs=Watch())
    assert len(seen) == 5
    for (rate, decay), templates in seen:
        assert rate <= 1.001e-4 and decay == 0.3 and templates == (pytest.approx(25 * rate), 0)


def test_validation_gives_the_scores_of_evaluate():
    learn = small()
    assert learn.validate()[1] == sn.evaluate(learn.model, learn.test_images, refine=0)["psnr"]


def test_a_model_goes_on_training_in_its_own_mode():
    model = sn.build("scae", color="mono")
    before = model.template_alpha().clone()
    learn = sn.learner(torch.rand(5, 3, 9, 12), model)
    learn.fit(1)
    assert learn.model is model and not torch.equal(model.template_alpha(), before)
    with pytest.raises(ValueError, match="cannot change n_affine"):
        sn.learner("shapes", model, n_affine=3)


def test_one_thread_stays_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    small().fit(1)
    assert torch.get_num_threads() == 1
    torch.set_num_threads(threads)


def test_loader_workers_start_after_a_kernel_has_run():
    scenes = sn.shapes(4)
    sn.build("scae")(scenes[0][None]).loss.backward()
    loader = torch.utils.data.DataLoader(scenes, 2, num_workers=1, collate_fn=sn.pad_images, timeout=60)
    assert [len(images) for images, _ in loader] == [2, 2]


def test_mixed_precision_trains():
    class OnTheCPU(MixedPrecision):
        """fastai's own callback autocasts only on CUDA, and would do nothing here."""

        def before_fit(self):
            self.autocast, self.scales = torch.autocast("cpu", torch.bfloat16), []
            self.learn.scaler = torch.amp.GradScaler("cpu")

    learn, types = small(proposals="regions"), set()
    learn.model.encoder.describe.register_forward_hook(lambda *passed: types.add((learn.training, passed[2].dtype)))
    before = learn.model.template_alpha().clone()
    learn.fit(3, cbs=OnTheCPU())
    after = learn.model.template_alpha()
    assert (True, torch.bfloat16) in types and (True, torch.float32) not in types
    assert after.isfinite().all() and not torch.equal(after, before)


def test_fastais_tensor_subclasses_never_reach_the_encoder():
    learn, seen = sn.learner([TensorImage(image) for image in sn.shapes(12)], proposals="regions"), set()
    learn.model.encoder.register_forward_pre_hook(lambda _, inputs: seen.add(type(inputs[0])))
    learn.fit(1)
    learn.model(TensorImage(torch.rand(1, 3, 9, 9)))
    assert seen == {torch.Tensor}
