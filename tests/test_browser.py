"""The explorer in JupyterLab, the app, the report and an SVG, in a real browser."""

import os
import sys
from io import BytesIO

import nbformat
import numpy as np
from browsing import at_both_widths, opened, serving
from PIL import Image
from playwright.sync_api import expect

import scae_nb as sn
from scae_nb.analysis.pictures import as_picture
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


def test_an_svg_looks_like_the_rendered_scene(tmp_path):
    model, image = sn.pretrained(), sn.read_images("composites")[1]
    scene = sn.edit(model.parse(image[None, :, :48]), part=0, flip=True, turn=30, right=4)
    sn.save_svg(model, scene, tmp_path / "scene.svg")
    with opened() as page:
        page.goto((tmp_path / "scene.svg").as_uri())
        drawn = Image.open(BytesIO(page.locator("svg").screenshot())).convert("RGB")
    assert np.abs(np.asarray(drawn, float) - np.asarray(as_picture(model.render(scene)[0]))).mean() < 2
