"""Learning known shapes with default settings, scored on 500 new scenes.

python benchmarks/shapes.py [CASE ...] [--minutes M] [--proposals KIND]

A case may end in `:SEED`. No setting was chosen on the `signs` family.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from common import arguments, keep, report_quality, trained
from poses import pose_errors
from torchvision.transforms.functional import to_pil_image

import scae_nb as sn
from scae_nb.analysis.metrics import shape_ious, symmetry
from scae_nb.data.synthetic.tetrominoes import Tetrominoes

CASES = {
    **{color: {"color": color} for color in ("rgb", "mono", "categorical")},
    **{f"signs-{color}": {"color": color, "family": "signs"} for color in ("rgb", "mono", "categorical")},
    **{background: {"background": background} for background in ("light", "shaded", "noisy")},
    "one-color": {"one_color": True},
    "sprites": {"sprites": True},
    "many-templates": {},
    "folder": {"family": "signs", "sides": (48, 64), "scales": (0.9, 1.5)},
    "tetrominoes": {},
    "plain-upright": {"upright": True},
    "plain-signs": {"upright": True, "family": "signs"},
    "plain-turned": {},
}
SETTINGS = {"sprites": {"template_color": "colored"}, "many-templates": {"n_templates": 48}}
SETTINGS |= {name: {"model": "scae-plain"} for name in CASES if name.startswith("plain")}


def run(case: str, minutes: float, out: Path, proposals: str | None) -> None:
    name, _, seed = case.partition(":")

    def scenes(n: int, seed: int):
        return Tetrominoes(n, seed) if name == "tetrominoes" else sn.shapes(n, seed=seed, **CASES[name])

    with TemporaryDirectory() as folder:
        for index, image in enumerate(scenes(2000 * (name == "folder"), 0)):
            to_pil_image(image).save(f"{folder}/{index}.png")
        source = folder if name == "folder" else scenes(8000, 0)
        settings = SETTINGS.get(name, {}) | ({"proposals": proposals} if proposals else {})
        model = trained(source, minutes, seed=int(seed or 0), **settings).model.cpu()

    test, alphas = scenes(500, 1), model.template_alpha()[: model.templates.n_parts]
    ious, best = shape_ious(alphas, test.outlines).max(1)
    more = {"minutes": minutes, "templates": int(model.templates.active.sum()), "worst_iou": ious.min().item()}
    if name in ("rgb", "signs-rgb") and not seed:
        for prefix, refine in (("", None), ("raw_", 0)):
            more |= {prefix + key: value for key, value in pose_errors(model, scenes(200, 0), test, refine).items()}
        for shape, outline, template in zip(test.shape_names, test.outlines, best):
            learned, true = symmetry(alphas[template]), symmetry(outline)
            more[shape] = {kind: f"{learned[kind]:.2f} (true {true[kind]:.2f})" for kind in true}
    report_quality(case, model, test, **more)
    keep(model, test, out / case.replace(":", "-"))


if __name__ == "__main__":
    options = arguments(__doc__, [*CASES, *(f"rgb:{seed}" for seed in range(1, 5))], 2)
    for case in options.cases:
        run(case, options.minutes, options.out, options.proposals)
