"""Whatever our own readers are given, they give a result or one clear message.

SCAE_FUZZ sets the number of examples for each, for a long run.
"""

import json
import os
import shutil
from contextlib import contextmanager
from dataclasses import fields
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import scae_nb as sn
from scae_nb.analysis.review import Review
from scae_nb.data.splits import splits
from scae_nb.models.build import checked, preset
from scae_nb.models.scoring import evaluate_run
from scae_nb.training import runs
from scae_nb.training.recipe import NetworkRecipe, SCAERecipe
from scae_nb.ui.cli import _setting

fuzzed = settings(max_examples=int(os.environ.get("SCAE_FUZZ", 100)))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about the values that are then refused


@contextmanager
def result_or_message():
    with TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        except ValueError as error:
            assert type(error) is ValueError and str(error).startswith(("Cannot", "Expected", "Th", "None of", "/"))


def check_images(source, **settings):
    for images in splits(source, settings):
        for _, batch, _ in images.batches():
            images.space.check_form(batch)
            assert batch.min() >= 0 and batch.max() <= (1 if batch.is_floating_point() else images.space.channels - 1)
        if images.labelled:
            assert {images.label(index) for index in range(len(images))} <= set(images.classes())


KEYS = st.sampled_from(["train", "test", "input", "output", "source", "n_images", "a/b", ""])
GRIDS = st.integers(1, 3).flatmap(lambda n: st.lists(st.lists(st.integers(0, 9), min_size=n, max_size=n), max_size=3))
LEAVES = GRIDS | st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab\0", max_size=3)
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4))
DAMAGE = st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3), st.integers(0, 3)), max_size=3)


def damaged(data, damage):
    for place, new, length in damage:
        place %= len(data) + 1
        data = data[:place] + new + data[place + length :]
    return data


@fuzzed
@given(JSON, st.just([]) | DAMAGE)
def test_arc_json(content, damage):
    with result_or_message() as folder:
        (folder / "a.json").write_bytes(damaged(json.dumps(content).encode(), damage))
        check_images(folder)


TYPES = st.sampled_from(["u1", "?", "f4", "f8", "i8", ">u2", "i2", "f2", "u8", "c8", "S2", "M8[s]"])
ARRAYS = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5))
PLAUSIBLE = arrays.arrays("u1", arrays.array_shapes(min_dims=2, max_dims=4, max_side=12)).flatmap(
    lambda array: TYPES.map(array.astype)
)
COLORS = st.sampled_from([{}, {"color": "rgb"}, {"color": "mono"}, {"color": "categorical"}])


@fuzzed
@given(ARRAYS | PLAUSIBLE, st.none() | TYPES, COLORS, st.just([]) | DAMAGE, st.sampled_from(["npy", "npz", "list", ""]))
def test_arrays(array, labels, color, damage, form):
    file, more = (
        BytesIO(),
        {"labels": (np.arange(len(array) if array.ndim else 0) - 1).astype(labels)} if labels else {},
    )
    np.savez_compressed(file, images=array, **more) if form == "npz" else np.save(file, array)
    with result_or_message() as folder:
        (path := folder / f"a.{form}").write_bytes(damaged(file.getvalue(), damage))
        check_images({"": array, "list": [array, array]}.get(form, path), **color)


@fuzzed
@given(st.sampled_from(["png", "tif", "gif", "jpg", "bmp"]), st.sampled_from(["L", "P", "RGB"]), DAMAGE)
def test_damaged_pictures(suffix, mode, damage):
    with result_or_message() as folder:
        picture, path = Image.effect_mandelbrot((9, 7), (-2, -1, 1, 1), 9), folder / f"a.{suffix}"
        picture = picture.convert("L" if suffix == "jpg" else mode)
        picture.save(path, **{"save_all": True, "append_images": [picture.rotate(90)]} if suffix in "tif gif" else {})
        path.write_bytes(damaged(path.read_bytes(), damage))
        check_images(path)


KINDS = {"scae": (sn.SCAEConfig, SCAERecipe), "capsnet-lite": (sn.build("capsnet-lite").Config, NetworkRecipe)}
WORDS = st.sampled_from(
    [
        "nan",
        "inf",
        "-1",
        "0",
        "1",
        ".5",
        "1e999",
        "2",
        "true",
        "None",
        "mono",
        "fixed",
        "[]",
        "[[1,2,3]]",
        "{}",
        "3,4",
        "(1,)",
        "9999999999",
    ]
)


@fuzzed
@given(st.sampled_from(list(KINDS)), st.data(), WORDS | st.text('019.,-e[]()_ tn"', max_size=8))
def test_set(name, data, value):
    kind = data.draw(st.sampled_from(KINDS[name]))
    text = f"{data.draw(st.sampled_from([field.name for field in fields(kind)]))}={value}"
    try:
        chosen = dict([_setting(text)])
        checked(*preset(name), chosen) if kind is KINDS[name][0] else kind(**chosen)
    except ValueError as error:
        assert type(error) is ValueError and "\n" not in str(error)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    np.savez(folder / "a.npz", images=torch.rand(20, 1, 6, 6), labels=np.arange(20) % 2)
    runs.train(str(folder / "a.npz"), folder / "run", model="allcnn", widths=(2, 2), epochs=1)
    return folder / "run"


FILES = st.sampled_from(["run.json", "model.safetensors", "resume.safetensors", "metrics.csv"])


@fuzzed
@given(FILES, st.none() | FILES | DAMAGE | st.tuples(KEYS, JSON) | st.tuples(JSON))
def test_run_folders(run, name, change):
    with result_or_message() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "write_report", lambda *_: Review())
        path = shutil.copytree(run, folder / "run") / name
        if change is None:
            path.unlink()
        elif isinstance(change, str):
            path.write_bytes((run / change).read_bytes())
        elif isinstance(change, list):
            path.write_bytes(damaged(path.read_bytes(), change))
        else:
            plan = json.loads((run / "run.json").read_bytes())
            path.write_text(json.dumps(plan | dict([change]) if len(change) == 2 else change[0]))
        assert evaluate_run(path.parent, None, None, None) == evaluate_run(run, None, None, None)
        runs.train(str(run.parent / "a.npz"), path.parent, resume=True)
