"""The explorer and the exports, in each kind of mode."""

from pathlib import Path
from xml.etree.ElementTree import parse

import pytest
import torch
from PIL import Image

import scae_nb as sn
from scae_nb.analysis.exports import svg_of
from scae_nb.models.saving import PRETRAINED

VALUES = {"Right": 3, "Down": -2, "Turn": 40, "Scale": 1.5, "Template": "4", "Flip": True, "Hide": True}


@pytest.mark.parametrize("template_color", ["mono", "colored"])
@pytest.mark.parametrize(("color", "paint"), [("rgb", "#ff00ff"), ("mono", 0.35), ("categorical", "3")])
def test_every_control_changes_the_picture(color, paint, template_color):
    scenes = sn.shapes(12, color, objects=(2, 3))
    model = sn.learner(scenes, sprites=scenes.outlines, template_color=template_color, refine=0).model.cpu()
    explorer = sn.explore(model, scenes)
    explorer.controls["Template"].value = "0"  # which has no symmetry
    assert set(explorer.controls) == {"Colour", "Front", *VALUES}
    for label, value in ({"Colour": paint, "Flip": True} | VALUES).items():
        before = model.render(explorer.scene)
        explorer.controls[label].value = value
        assert not torch.equal(model.render(explorer.scene), before), label
    assert svg_of(model, explorer.scene).count("<image") == explorer.scene.parts.presence.sum()


def test_a_blank_image_and_a_damaged_file_leave_the_explorer_working(photos):
    Image.new("RGB", (1, 1)).save(photos / "00.png")
    (photos / "01.png").write_bytes((photos / "01.png").read_bytes()[:200])
    explorer = sn.explore(sn.pretrained(), photos)
    explorer.number.value = 1
    assert "Cannot read" in explorer.view.value and explorer.subject.disabled
    explorer.number.value = 2
    assert "Part 0 draws" in explorer.view.value
    with pytest.raises(ValueError, match="GAN"):
        sn.explore(sn.build("gan"), photos)


def test_export_keeps_the_originals_size_and_overwrites_nothing(scae, photos):
    Image.open(photos / "00.png").resize((640, 320)).save(photos / "00.png")
    assert scae(f"export {PRETRAINED} photos --out out --refine 0")[0] == 0
    assert len(list(Path("out").glob("*.svg"))) == 20 and parse("out/00_00.svg").getroot().get("width") == "640"
    assert {Image.open(each).mode for each in Path("out/sprites").iterdir()} == {"RGBA"}
    status, _, said = scae(f"export {PRETRAINED} --out out")
    assert status == 2 and "not empty" in said


def test_reprs_are_one_short_line():
    model, image = sn.pretrained(), sn.read_images("composites")[0][None]
    for each in (model, model.parse(image, refine=0), sn.build("resnet44-p4"), sn.build("gan"), sn.build("capsnet")):
        assert len(repr(each)) < 100 and "\n" not in repr(each)
