"""The built site in `_docs/`. `make check-site` builds it and runs these."""

import json
import re
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

from browsing import at_both_widths, opened, serving
from playwright.sync_api import expect

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_docs"


class Page(HTMLParser):
    """A page's links, anchors, number of pictures, and prose."""

    def __init__(self, path):
        super().__init__()
        self.links, self.anchors, self.pictures, self.prose, self.depth = [], set(), 0, "", 0
        self.source = path.read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        self.links += [attributes[key] for key in ("href", "src") if attributes.get(key)]
        self.anchors.add(attributes.get("id"))
        self.pictures += tag == "img"
        self.depth += tag in ("code", "math", "script", "style")

    def handle_endtag(self, tag):
        self.depth -= tag in ("code", "math", "script", "style")

    def handle_data(self, data):
        self.prose += "" if self.depth else data


PAGES = {path: Page(path) for path in SITE.rglob("*.html") if "site_libs" not in path.parts}


def test_every_notebook_has_a_page_and_loses_no_text_below_its_title():
    notebooks = [each for each in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in each.parts]
    assert len(PAGES) == len(notebooks)
    for each in notebooks:
        title = json.loads(each.read_bytes())["cells"][0]["source"]
        assert all(line.startswith(("#", ">", "- skip_", "\n")) for line in title), each.name


def test_no_link_is_broken():
    broken = []
    for path, page in PAGES.items():
        for link in (each for each in map(urlsplit, page.links) if not each.scheme):
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            lost = link.fragment and target in PAGES and unquote(link.fragment) not in PAGES[target].anchors
            broken += [f"{path.name}: {link.geturl()}"] * bool(not target.exists() or lost or target.suffix == ".ipynb")
    assert not broken


def test_no_formula_is_raw_and_no_widget_empty():
    assert not [path.name for path, page in PAGES.items() if re.search(r"\$\$|\$\S[^$\n]*\$|\\[a-z]{3,}", page.prose)]
    assert not [path.name for path, page in PAGES.items() if "vnd.jupyter.widget" in page.source]


def test_no_page_loads_a_script_from_elsewhere():
    assert not [path.name for path, page in PAGES.items() if re.search('<script[^>]* src="http', page.source)]


def test_every_notebook_that_develops_a_model_has_a_picture():
    models = [path for path in PAGES if {"2_scae", "3_capsnet", "4_gconv"} & set(path.parts)]
    assert len(models) > 30 and not [
        each.name for each in models if not PAGES[each].pictures and not re.match("config|gpu_", each.name)
    ]


def test_a_reader_gets_from_the_front_page_to_a_formula():
    with (
        opened() as page,
        serving(sys.executable, "-m", "http.server", "{port}", "--bind=127.0.0.1", cwd=SITE) as address,
    ):
        page.goto(address)
        at_both_widths(page, "site")
        page.get_by_role("link", name="A first run").or_(
            page.locator("#quarto-sidebar").get_by_text("Tutorials")
        ).first.click()
        page.locator("#quarto-sidebar").get_by_role("link", name="A first run").click()
        expect(
            page.get_by_alt_text("The explorer in JupyterLab").or_(page.locator("img[src$='explorer.png']"))
        ).to_be_visible()
        assert page.evaluate("[...document.images].every(each => each.naturalWidth)")
        for name in ("guides/settings", "guides/results", "4_gconv/gans"):
            page.goto(f"{address}/{name}.html")
            at_both_widths(page, f"site-{name.partition('/')[2]}")
        assert page.locator("math[display=block]").first.bounding_box()["height"] > 10
