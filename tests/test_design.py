"""The seams: what plugs in, and what nothing else may ask."""

import ast
import json
import re
import warnings
from pathlib import Path

import pytest
from torch import nn
from torch.testing import assert_close

import scae_nb as sn
from scae_nb.core.plugins import PLUGINS
from scae_nb.models.build import PRESETS
from scae_nb.models.saving import _with_object_stage
from scae_nb.scae.objects.capsules import ObjectCapsules

ROOT = Path(__file__).parents[1]
MODULES = {path: path.read_text("utf-8") for path in (ROOT / "scae_nb").glob("*/**/*.py")}


@pytest.fixture
def own():
    """The classes and functions that the guide defines."""
    before = dict(PLUGINS), dict(PRESETS)
    cells = json.loads((ROOT / "nbs/guides/13_extending.ipynb").read_bytes())["cells"]
    tree = ast.parse("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    tree.body = [
        each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef)
    ]
    exec(compile(tree, "guide", "exec"), names := {"__name__": __name__})
    yield names
    for table, entries in zip((PLUGINS, PRESETS), before):
        table.clear()
        table.update(entries)


def test_a_toy_family_works_in_every_command(own, scae, photos):
    assert scae("train photos --model bottleneck --out run --minutes 0.02 --set image_size=8")[0] == 0
    assert [len(json.loads(line)["code"]) for line in scae("predict run photos")[1].splitlines()] == [8] * 20
    error = json.loads(scae("eval run")[1])["error"]
    assert error < 0.05 and f"<td>{error:.4g}</td>" in Path("run/report.html").read_text()


def test_toy_proposals_work_in_every_command(own, scae, photos):
    sn.register(own["Lattice"])
    status, _, said = scae(
        "train photos --out run --epochs 2 --set proposals=Lattice --set per_side=2 --set tolerance=1"
    )
    assert status == 0 and "Unused: tolerance=1.0" in said
    assert [len(json.loads(line)["parts"]) for line in scae("predict run photos")[1].splitlines()] == [5] * 20
    assert json.loads(scae("eval run")[1])["psnr"] > 10
    page = Path("run/report.html").read_text()
    assert "<th>per_side</th><td>2<" in page and "tolerance (unused)" in page and "shaded_parts" not in page
    assert "nearest is 'per_side'" in scae("train photos --out other --set proposals=Lattice --set perside=2")[2]


class Timid(ObjectCapsules):
    def presence(self, glance, vote_probability):
        return super().presence(glance, vote_probability) / 10


@pytest.mark.parametrize("role", ["trunk", "proposals", "object_stage", "terms"])
def test_a_piece_trains_saves_and_loads_when_it_is_supplied(own, tmp_path, role):
    piece = {"trunk": own["WideTrunk"], "proposals": own["Lattice"], "terms": own["asymmetry"]}.get(role, Timid)
    learn = sn.learner(sn.shapes(20), **{role: piece}, **{"n_objects": 2} if piece is Timid else {})
    learn.fit(1)
    sn.save(learn, tmp_path)
    del PLUGINS[piece.__name__]
    image = sn.shapes(1)[0][None]
    with pytest.raises(ValueError, match=f"no plug-in called '{piece.__name__}'.*sn.load"):
        sn.load(tmp_path)(image)
    assert_close(sn.load(tmp_path, piece)(image).terms, learn.model.eval()(image).terms)


def test_a_trunk_that_was_swapped_by_hand_is_refused_when_it_is_saved(own, tmp_path):
    model = sn.build("scae")
    model.encoder.trunk = own["WideTrunk"](3, 32)
    with pytest.raises(ValueError, match="encoder.trunk is a WideTrunk.*trunk=It"):
        sn.save(model, tmp_path)
    with pytest.raises(ValueError, match="cannot be the proposals"):
        sn.SCAEConfig(proposals=nn.Linear)


@pytest.mark.parametrize("stage", ["voting", "rigid", "clustered", "hough"])
def test_no_weight_changes_what_an_output_means(stage):
    model, batch = sn.build("scae", n_objects=10, object_stage=stage).eval(), sn.pad_images(list(sn.shapes(3)))
    for weight in (0, 2):
        weights = {name: weight for name in model.settings() if name.endswith("_weight")}
        other = sn.build("scae", **model.settings() | weights).eval()
        other.load_state_dict(model.state_dict(), strict=False)  # contrast has a head of its own
        assert_close(vars(other.parse(*batch, 0).objects), vars(model.parse(*batch, 0).objects))


def test_no_preset_has_an_unused_setting():
    with warnings.catch_warnings(action="error"):
        assert all(sn.build(name).config.unused() == {} for name in PRESETS if name.startswith("scae"))


def test_format_1_gets_the_stage_that_its_settings_implied():
    def stage(whole_parts, agreement_weight):
        old = {"n_objects": 2, "search": True, "whole_parts": whole_parts, "agreement_weight": agreement_weight}
        return _with_object_stage(old)["object_stage"]

    assert [stage(*each) for each in ((0, 0), (1, 0), (0, 1), (1, 1))] == [
        "voting",
        "rigid",
        "clustered",
        "rigid-clustered",
    ]


KINDS = r"SCAE|GAN|Classifier|Routed|CapsNet\w*|GroupNet|\w+Panel|"
KINDS += r"Regions|Attention|PaperEncoder|\w*Detector|Scenes|\w*Objects|ObjectCapsules"
ASKS = rf"(isinstance|issubclass)\(.*\b({KINDS})\b| is (not )?({KINDS})\b|\.(proposals|object_stage) (==|!=|in )"


def test_nothing_asks_for_a_models_family_or_the_kind_of_a_stage():
    assert re.search(ASKS, "isinstance(model, SCAE | GAN)") and re.search(ASKS, 'config.proposals == "regions"')
    assert [(path.name, found[0]) for path, text in MODULES.items() for found in re.finditer(ASKS, text)] == []


ROOMS = ["core", "data", "scae capsnet gconv", "analysis", "families", "models", "training", "ui"]


def test_imports_point_one_way():
    """But for `training.recipe`: plain settings, at the path that users import them from."""
    level = {room: number for number, rooms in enumerate(ROOMS) for room in rooms.split()}
    for path, text in MODULES.items():
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.parse(text).body:
            if isinstance(node, ast.ImportFrom):
                target = (package[: len(package) + 1 - node.level] if node.level else ()) + tuple(
                    filter(None, (node.module or "").split("."))
                )
                if target[0] == "scae_nb" and target[1] != package[1] and target[1:] != ("training", "recipe"):
                    assert level[target[1]] < level[package[1]], (path.name, target)
                assert package[1] == "training" or not target[0].startswith("fast"), path.name
