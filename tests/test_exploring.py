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
    with pytest.raises(ValueError, match="01.png cannot be read"):
        explorer.scene.parts.pose.sum()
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


def test_edits_apply_in_order_to_what_was_picked():
    explorer = sn.explore(sn.pretrained(), "composites")
    owner = explorer.scene.objects.owner[0]

    def change(subject, label, value):
        explorer.subject.value = subject
        explorer.controls[label].value = value
        return explorer.scene.parts

    turned = change(f"Object {owner[0]}", "Turn", 180).pose[0, :, :, 2]
    moved = change("Part 0", "Right", 10).pose[0, :, :, 2] - turned
    assert moved[0].tolist() == pytest.approx([10, 0], abs=1e-4) and not moved[1:].any()
    change(f"Object {owner[0]}", "Colour", "#0000ff")
    colors = change("Part 0", "Colour", "#ff0000").color[0, owner == owner[0]].tolist()
    assert colors[0] == [1, 0, 0] and colors[1] == [0, 0, 1]
    assert change(f"Object {owner[0]}", "Colour", "#00ff00").color[0, 0].tolist() == [0, 1, 0]
    assert not change("Part 0", "Hide", True).presence[0, 0]
    change("Part 0", "Down", 3)
    shown = change("Part 0", "Hide", False)
    assert shown.presence[0, 0] and (shown.pose[0, 0, :, 2] - turned[0]).tolist() == pytest.approx([10, 3], abs=1e-4)


def test_colours_and_mistakes_in_an_edit():
    model = sn.pretrained()
    scene = model.parse(sn.shapes(1, objects=(2, 2))[0][None])
    for color, expected in {0: [0, 0, 0], 1: [1, 1, 1], "red": [1, 0, 0], "#00f": [0, 0, 1]}.items():
        assert sn.edit(scene, part=0, color=color).parts.color[0, 0].tolist() == expected
    grid = sn.build("scae", color="categorical", n_colors=3).parse(torch.eye(5, dtype=torch.int64)[None], refine=0)
    for color in (2, "red"):
        assert sn.edit(grid, part=-1, color=color).parts.color[0, -1].tolist() == [0, 0, 1]
    mistakes = [{"part": 99}, {"part": 5}, {"part": 0, "template": 99}, {"part": 0, "image": 1}, {"object": -1}]
    for mistake in [*mistakes, {"part": 0, "color": 2}]:
        with pytest.raises(ValueError, match="^Expected"):
            sn.edit(scene, **mistake)


def test_a_part_comes_to_the_front():
    model = sn.pretrained()
    scene = model.parse(sn.shapes(1, objects=(2, 2))[0][None])
    scene.parts.pose[0, 1], scene.parts.template[0, 1] = scene.parts.pose[0, 0], scene.parts.template[0, 0]
    for part in (0, 1) * 4:
        scene = sn.edit(scene, part=part, front=True)
        shares = model.responsibilities(scene)[0]
        assert shares[part].max() > 0.99 and shares[1 - part].max() < 0.01


def test_an_explorer_keeps_the_model_that_it_opened_with():
    learn = sn.learner(sn.shapes(20), proposals="regions", refine=0)
    explorer = sn.explore(learn)
    before = explorer.view.value
    learn.fit(2)
    explorer.reset.click()
    assert explorer.view.value == before


def test_an_svg_can_be_seen_or_has_the_originals_size(photos):
    def size(model, scene):
        sn.save_svg(model, scene, photos / "a.svg")
        return [int(parse(photos / "a.svg").getroot().get(side)) for side in ("width", "height")]

    grids, model = sn.build("scae-arc"), sn.pretrained()
    assert size(grids, grids.parse(torch.eye(3, dtype=torch.int64)[None])) == [258, 258]
    Image.open(photos / "00.png").resize((800, 600)).save(path := photos / "00.png")
    assert size(model, sn.explore(model, path).scene) == size(model, model.parse(path)) == [800, 600]
