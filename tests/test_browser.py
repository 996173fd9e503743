"""The explorer in JupyterLab, the app, the report and an SVG, in a real browser."""

import json
import os
import sys
from io import BytesIO

import nbformat
import numpy as np
from browsing import at_both_widths, opened, serving
from PIL import Image
from playwright.sync_api import expect

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture, rgb
from scae_nb.data.examples import small_digits

NASTY = "<img src=x onerror=alert(1)> **é**"


def changes(picture, action):
    before = picture.get_attribute("src")
    action()
    expect(picture).not_to_have_attribute("src", before)
    return before


def test_the_explorer_and_the_live_picture_in_jupyterlab(tmp_path):
    cells = [
        'import scae_nb as sn; sn.explore(sn.pretrained(), "composites")',
        "learn = sn.learner(sn.shapes(20), batch_size=6); learn.fit(1); learn.validate(); 'finished'.upper()",
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel),
        tmp_path / "try.ipynb",
    )
    home = {
        f"JUPYTER{name}_DIR": str(tmp_path / ".lab")
        for name in ("_CONFIG", "_RUNTIME", "LAB_SETTINGS", "LAB_WORKSPACES")
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port={port}",
        "--IdentityProvider.token=test",
        "--expose-app-in-browser",
    ]
    options += [
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (
        opened() as page,
        serving(sys.executable, "-m", "jupyterlab", *options, cwd=tmp_path, env=os.environ | home) as address,
    ):
        page.goto(f"{address}/doc/tree/try.ipynb?token=test")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft(); jupyterapp.commands.execute('notebook:run-cell'); 0")
        page.add_style_tag(content=".Toastify { display: none }")  # JupyterLab's own notices
        picture, slider = page.locator(".widget-html img[alt=Reconstruction]"), page.locator(".noUi-handle").first
        page.locator(".widget-dropdown select").first.select_option(label="Object 2")
        expect(page.get_by_text(", part ")).to_be_visible()
        first = changes(picture, lambda: [slider.press("ArrowRight") for _ in range(6)])
        at_both_widths(page, "explorer", ".jp-OutputArea-output")
        page.get_by_role("button", name="Reset").click()
        expect(picture).to_have_attribute("src", first)
        changes(picture, page.get_by_role("button", name="Next").click)

        page.evaluate(
            "['move-cursor-down', 'run-cell'].forEach(each => jupyterapp.commands.execute(`notebook:${each}`))"
        )
        expect(page.get_by_text("'FINISHED'")).to_be_visible()
        expect(page.locator(".jp-RenderedImage img")).to_have_count(1)


def test_the_app_edits_a_parse_and_outlives_a_bad_upload(tmp_path):
    as_picture(sn.read_images("composites")[5]).save(good := tmp_path / f"{NASTY}.png")
    (bad := tmp_path / "cut.png").write_bytes(good.read_bytes()[:200])
    with opened() as page, serving(sys.executable, "-m", "scae_nb", "app", "--port={port}") as address:
        page.goto(address)
        picture, upload = page.locator("img[alt=Reconstruction]"), page.locator("input[type=file]")
        changes(picture, lambda: page.get_by_role("slider", name="Right").press("PageUp"))
        at_both_widths(page, "app", "[data-testid=stMain]")
        upload.set_input_files(bad)
        expect(page.get_by_text("Cannot read cut.png")).to_be_visible()
        upload.set_input_files(good)
        expect(page.locator(".scae p", has_text=f"{NASTY}.png. Part 0")).to_be_visible()
        expect(hide := page.get_by_text("Hide")).to_have_count(1)  # once the page has settled
        changes(picture, hide.click)


def test_the_app_and_the_report_of_a_capsnet(scae, tmp_path):
    for index, (image, label) in enumerate(small_digits()[:60]):
        (folder := tmp_path / "digits" / (NASTY if label % 2 else "even")).mkdir(parents=True, exist_ok=True)
        as_picture(image).save(folder / f"{index}.png")
    assert scae("train digits --model capsnet-lite --epochs 1 --out run")[0] == 0
    with opened() as page, serving(sys.executable, "-m", "scae_nb", "app", "run", "--port={port}") as address:
        page.goto(address)
        expect(page.locator(".scae th")).to_have_text([NASTY, "even"])
        changes(page.locator("img[alt=Image]"), lambda: page.get_by_role("slider", name="Turn").press("PageUp"))
        at_both_widths(page, "app-capsnet", "[data-testid=stMain]")
        page.get_by_role("tab", name="Evaluate").click()
        page.get_by_role("button", name="Evaluate on 6 test images").click()
        expect(page.locator("img[alt=confusion]")).to_be_visible()
        at_both_widths(page, "app-evaluate", "[data-testid=stMain]")
        page.goto((tmp_path / "run/report.html").as_uri())
        expect(page.locator("figcaption", has_text="taken for").first).to_contain_text(NASTY)


def test_the_report_of_an_scae_opens_alone(scae, photos, tmp_path):
    assert scae("train photos --epochs 2 --set batch_size=4 --out run")[0] == 0
    assert Image.open("run/templates.gif").n_frames > 5
    with opened() as page:
        page.goto((tmp_path / "run/report.html").rename(tmp_path / "alone.html").as_uri())
        assert page.evaluate("document.images.length > 10 && [...document.images].every(each => each.naturalWidth)")
        assert page.locator("img[alt='templates forming']").get_attribute("src").startswith("data:image/gif")
        at_both_widths(page, "report")
        page.get_by_role("link", name="Settings").click()
        page.locator("summary", has_text="Model").click()
        expect(page.get_by_text("n_templates")).to_be_visible()


def edited_scenes():
    """Models with scenes in which parts overlap, hide and leave the canvas."""
    composites, grids = sn.read_images("composites"), sn.shapes(12, "categorical", sides=(20, 30), objects=(3, 4))
    wall = sn.shapes(40, sprites=True, background="bricks", sides=(48, 48), objects=(2, 3))
    mosaic = sn.learner(list(composites.sample(12)), whole_parts=False, proposals="regions").model
    models = [(sn.pretrained(), composites), (mosaic, composites), (sn.build("scae-arc"), grids)]
    models += [(sn.learner(each, sprites=each.outlines, proposals="detector").model, each) for each in (wall, grids)]
    for model, images in models:
        scene = model.parse(*sn.pad_images([images[1], images[0]]))
        right, down = (scene.parts.pose[0, 1, :, 2] - scene.parts.pose[0, 0, :, 2] + 2).tolist()
        moved = sn.edit(scene, part=0, flip=True, turn=30, right=right, down=down)
        for each in (scene, moved, sn.edit(moved, part=0, front=True), sn.edit(scene, part=-1, hide=True)):
            yield model, sn.edit(each, part=1, scale=4) if each is scene else each
        yield model, scene


def test_an_svg_looks_like_the_rendered_scene(tmp_path):
    with opened() as page:
        for number, (model, scene) in enumerate(edited_scenes()):
            sn.save_svg(model, scene, path := tmp_path / f"{number}.svg")
            page.goto(path.as_uri())
            (height, width), shot = scene.size[0].tolist(), page.locator("svg").screenshot()
            drawn = Image.open(BytesIO(shot)).convert("RGB")
            rendered = as_picture(rgb(model.render(scene)[0], model.config.space)[:, :height, :width])
            error = np.abs(np.asarray(drawn, int) - np.asarray(rendered.resize(drawn.size, Image.Resampling.NEAREST)))
            assert error.max() <= (0 if model.config.color == "categorical" else 5), number


def test_the_app_keeps_what_is_on_the_screen(tmp_path):
    as_picture(1 - sn.read_images("composites")[5]).save(negative := tmp_path / "negative.png")
    with opened() as page, serving(sys.executable, "-m", "scae_nb", "app", "--port={port}") as address:
        page.goto(address)
        picture, number = page.locator("img[alt=Reconstruction]"), page.get_by_label("Test image", exact=True)

        def step(to):
            changes(picture, lambda: (number.fill(str(to)), number.press("Enter")))

        def download():
            with page.expect_download() as started:
                page.get_by_role("button", name="Download as SVG").click()
            return started.value.path().read_bytes()

        expect(page.locator("img[alt=templates]")).to_be_visible()
        first = download()
        page.get_by_test_id("stColorPickerBlock").click()
        page.get_by_test_id("stColorPickerPopover").locator("input").first.fill("#ff00ff")
        recolored = download()  # whose click also closes the picker
        assert first != recolored == download()
        edited = picture.get_attribute("src")
        step(1)
        step(0)
        expect(picture).to_have_attribute("src", edited)

        page.locator("input[type=file]").set_input_files(negative)
        expect(page.get_by_text("Try it inverted")).to_be_visible()
        expect(page.get_by_text("negative.png. ")).to_be_visible()
        changes(page.locator("img[alt=Image]"), page.get_by_text("Invert it").click)
        step(2)
        expect(page.get_by_text("composites 2. ")).to_be_visible()


def test_the_app_names_every_grid_and_evaluates_while_sliders_move(tmp_path):
    grids = [each.tolist() for each in sn.shapes(12, "categorical", sides=(16, 20))]
    task = {"train": [{"input": first, "output": second} for first, second in zip(grids[::2], grids[1::2])]}
    (tmp_path / "task.json").write_text(json.dumps(task))
    np.save(tmp_path / "many.npy", np.random.default_rng(0).integers(10, size=(400, 12, 12)))
    sn.save(sn.build("scae-arc"), tmp_path / "run")
    command = sys.executable, "-m", "scae_nb", "app", tmp_path / "run", tmp_path / "many.npy", "--port={port}"
    with opened() as page, serving(*command) as address:
        page.goto(address)
        page.locator("input[type=file]").set_input_files(tmp_path / "task.json")
        expect(page.get_by_text("task.json /train/0/input. ")).to_be_visible()
        (choice := page.get_by_role("combobox", name="In that file")).click()
        choice.fill("5/output")
        page.get_by_role("option", name="task.json /train/5/output").click()
        expect(page.get_by_text("task.json /train/5/output. ")).to_be_visible()
        page.get_by_role("tab", name="Evaluate").click()
        page.get_by_role("button", name="Evaluate on 400 test images").click()
        expect(page.get_by_text("Evaluating: ")).to_be_visible()
        page.get_by_role("tab", name="Try it").click()
        changes(page.locator("img[alt=Outlines]"), lambda: page.get_by_role("slider", name="Right").press("PageUp"))
        page.get_by_role("tab", name="Evaluate").click()
        expect(page.get_by_text("cell_accuracy")).to_be_visible()
