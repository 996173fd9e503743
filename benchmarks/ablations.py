"""What each idea buys: a model with one idea replaced, beside the whole one after the same steps.

python benchmarks/ablations.py [MODEL[/DATA[/VARIANT]] ...] [--seeds 0 1 2] [--out FOLDER]

Each result is kept in FOLDER, so several processes may share the work, and the last one prints the whole table.
Variants that no user would want are patched in by variants.py, and are not settings.
"""

import argparse
import json
import statistics
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
from common import report
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file
from variants import PATCHES, SETTINGS

import scae_nb as sn
from scae_nb.analysis.pictures import rows
from scae_nb.training.runs import fit

SMALL = {"upright": True, "sides": (28, 28), "objects": (1, 2), "scales": (0.7, 1.0)}
DATA = {
    "pairs": SMALL,
    "counts": SMALL,
    "mirrored": SMALL | {"objects": (1, 1)},  # half of these images are mirrored
    "sizes": SMALL | {"objects": (1, 1), "scales": (0.5, 1.7)},
    "shapes": {},
}
PLAIN = {"model": "scae-plain", "width": 32, "n_affine": 3, "part_size": 16, "template_size": 16}
MODELS = {  # settings, and epochs of 8,000 scenes
    "plain": (PLAIN, 2),
    "detector": ({"proposals": "detector"}, 1),
    "regions": ({"proposals": "regions"}, 2),
}
ON_PAIRS = "soft-binding mlp clear-pixels-vote static-background derived-alpha flat-start"
CASES = {
    "plain/pairs": f"whole {ON_PAIRS} no-center no-compact no-smooth no-spread no-balance",
    "plain/counts": "whole uniform-presence",
    "plain/mirrored": "whole signed-scale",
    "plain/sizes": "whole sigmoid-scale",
    "detector/shapes": "whole signed-scale sigmoid-scale mlp",
    "regions/shapes": "whole no-search no-flip no-upkeep no-blend no-trust",
}
METRICS = "template_iou", "psnr", "ari_fg", "count_accuracy", "raw_psnr", "raw_ari_fg", "raw_count_accuracy"


@cache
def scenes(data: str, n: int, seed: int):
    drawn = sn.shapes(n, seed=seed, **DATA[data])
    if data != "mirrored":
        return drawn
    return torch.stack([image.flip(2) if index % 2 else image for index, image in enumerate(drawn)])


@contextmanager
def patched(variant: str):
    with ExitStack() as patches:
        for target in PATCHES.get(variant, []):
            patches.enter_context(patch.object(*target))
        yield


def score(model: sn.SCAE, case: str, seed: int, out: Path) -> None:
    test = scenes(case.split("/")[1], 200, seed=1)
    figures = sn.evaluate(model, test)
    if model.config.refine:
        figures |= {f"raw_{name}": value for name, value in sn.evaluate(model, test, 0).items()}
    name = f"{case.replace('/', '_')}_{seed}"
    figures = report(case, seed=seed, **{key: figures[key] for key in METRICS if key in figures})
    (out / f"{name}.json").write_text(json.dumps(figures))
    save_file({"alpha": model.template_alpha()[:-1].detach().contiguous()}, out / f"{name}.safetensors")


def run(case: str, seed: int, out: Path) -> None:
    kind, data, variant = case.split("/")
    settings, epochs = MODELS[kind]
    if data == "counts":  # at the default price, a spare capsule is always worth keeping as a patch
        settings = settings | {"presence_weight": 15}
    with patched(variant):
        learn = sn.learner(scenes(data, 8000, 0), seed=seed, **settings, **SETTINGS.get(variant, {}))
        with learn.no_bar(), learn.no_logging():
            fit(learn, epochs)
        score(model := learn.model.cpu(), case, seed, out)
    if (kind, variant) == ("detector", "whole"):
        for parameter in (*model.encoder.transformer.parameters(), *model.affine.parameters()):
            parameter.data.zero_()
        score(model, f"{kind}/{data}/zeroed", seed, out)


def summarise(out: Path) -> None:
    """A table of means and standard deviations over seeds, and a picture of the first seed's templates on `pairs`."""
    results = [json.loads(path.read_text()) for path in sorted(out.glob("*.json"))]
    print("| Case | Seeds |", " | ".join(METRICS), "|")
    for case in dict.fromkeys(each["what"] for each in results):
        own = [each for each in results if each["what"] == case]
        columns = [[each[name] for each in own if name in each] for name in METRICS]
        cells = [f"{statistics.mean(each):.3f} ± {statistics.pstdev(each):.3f}" if each else "" for each in columns]
        print(f"| {case} | {len(own)} |", " | ".join(cells), "|")
    names = [name for name in CASES["plain/pairs"].split() if (out / f"plain_pairs_{name}_0.safetensors").exists()]
    picture = Image.new("RGB", (760, 52 * max(len(names), 1)), "white")
    for row, name in enumerate(names):
        alpha = load_file(out / f"plain_pairs_{name}_0.safetensors")["alpha"]
        picture.paste(rows([F.interpolate(alpha[:, None], 48, mode="bilinear")], zoom=1), (130, 52 * row))
        ImageDraw.Draw(picture).text((4, 52 * row + 18), name, "black", font_size=13)
    picture.convert("L").save(out / "ablations.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    cases = [f"{group}/{variant}" for group, variants in CASES.items() for variant in variants.split()]
    for seed in options.seeds:
        for case in cases:
            if case.startswith(tuple(options.prefixes)):
                run(case, seed, options.out)
    summarise(options.out)
