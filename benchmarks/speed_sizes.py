"""Each model family on small and large inputs, in Python and in the widgets. See speed.py."""

import itertools
import math
from functools import partial

import torch
from common import DEVICE, median_ms, one_step, peak_mb, step_ms

import scae_nb as sn
from scae_nb.models.saving import PRETRAINED


def scenes(n: int, sides: tuple[int, int], objects: int) -> list[torch.Tensor]:
    """Scenes of the second family of shapes, on which nothing was tuned. A few are drawn, and then repeated."""
    drawn = sn.shapes(min(n, 16), seed=7, family="signs", sides=sides, objects=(objects, objects), scales=(0.6, 0.9))
    return list(itertools.islice(itertools.cycle(list(drawn)), n))


def scae_figures(sides: tuple[int, int], parts: int, batch: int, objects: int) -> dict:
    images = scenes(batch * (40 if DEVICE == "cuda" else 7), sides, objects)
    sprites = sn.shapes(1, family="signs").outlines  # so that it parses as a trained model does
    learn = sn.learner(
        images, sprites=sprites, n_affine=parts, batch_size=batch, max_side=256, whole_parts=True, upkeep=False
    )
    figures = {"step ms": step_ms(learn), "step MB": peak_mb(one_step(learn))}
    model, padded = learn.model.eval(), [each.to(DEVICE) for each in sn.pad_images(images[:batch])]
    raw = partial(model.parse, *padded, refine=0)
    figures |= median_ms({"parse ms": raw}, DEVICE, 3) | {"parse MB": peak_mb(raw)}
    few = [each[:16] for each in padded]
    return figures | {
        "refined, ms an image": median_ms({"": partial(model.parse, *few)}, DEVICE, 1, 1)[""] / len(few[0])
    }


def scae(options):
    cases = [((16, 16), 4, 1, 1), ((16, 16), 4, 512, 1), ((64, 64), 32, 32, 8), ((16, 96), 16, 32, 3)]
    for sides, parts, batch, objects in [*cases, ((256, 256), 4, 1, 3), ((256, 256), 256, 4, 30)]:
        side = sides[0] if sides[0] == sides[1] else f"{sides[0]} to {sides[1]}"
        yield f"{side} px, {parts} parts, batch {batch}", scae_figures(sides, parts, batch, objects)


def tenfold(options):
    base = scae_figures((48, 48), 25, 16, 3)
    side = round(48 * math.sqrt(10))
    for what, case in {
        "pixels": ((side, side), 25, 16),
        "parts": ((48, 48), 250, 16),
        "images": ((48, 48), 25, 160),
    }.items():
        grown = scae_figures(*case, 3)
        yield (
            f"Ten times the {what}",
            {name.replace("ms", "time").replace("MB", "memory"): grown[name] / base[name] for name in base},
        )


def networks(options):
    small = [(name, 28, 1) for name in ("capsnet", "p4cnn", "gan")] + [("capsnet-lite", 16, 1), ("allcnn-p4", 16, 1)]
    many = [
        ("capsnet-lite", 16, 512),
        ("p4cnn", 28, 512),
        ("gan", 16, 512),
        ("gan-p4", 28, 64),
        ("resnet44-p4m", 32, 8),
    ]
    large = [("capsnet", 48, 16), ("capsnet-lite", 256, 4), ("p4cnn", 256, 4), ("allcnn-p4", 96, 4)]
    for name, side, batch in small + many + large:
        images = torch.rand(batch, 3, side, side)
        examples = [(images[i % batch], i % 4) for i in range(batch * (40 if DEVICE == "cuda" else 7))]
        learn = sn.learner(examples, name, batch_size=batch, image_size=side)
        figures = {"step ms": step_ms(learn), "step MB": peak_mb(one_step(learn))}
        run = partial(learn.model.sample, batch) if "gan" in name else partial(learn.model.predict, images.to(DEVICE))
        yield (
            f"{name}, {side} px, batch {batch}",
            figures | median_ms({"predict ms": run}, DEVICE, 3) | {"predict MB": peak_mb(run)},
        )


def widgets(options):
    """From a slider's new value to the new view: in the explorer's kernel, and in one run of the app's script."""
    from streamlit.testing.v1 import AppTest

    def built(side, parts, objects):
        images, sprites = scenes(4, (side, side), objects), sn.shapes(1, family="signs").outlines
        return sn.learner(images, sprites=sprites, n_affine=parts, max_side=256, whole_parts=True).model, images, "Turn"

    digit, values = torch.rand(1, 1, 28, 28), itertools.cycle([5.0, 10.0, 15.0])
    cases = {
        "The model in the package": (sn.pretrained(), "composites", "Right"),
        "scae, 128 px, 32 parts": built(128, 32, 16),
        "scae, 256 px, 256 parts": built(256, 256, 60),
        "capsnet, a dimension": (sn.build("capsnet"), digit, "Dimension 3"),
        "capsnet, a turn": (sn.build("capsnet"), digit, "Turn"),
        "p4cnn-best": (sn.build("p4cnn-best"), digit, "Turn"),
        "resnet44-p4m": (sn.build("resnet44-p4m"), torch.rand(1, 3, 32, 32), "Turn"),
    }
    for what, (model, source, label) in cases.items():
        slider = sn.explore(model.eval(), source).controls[label]
        yield (
            what,
            median_ms({"ms": lambda slider=slider: setattr(slider, "value", next(values) * slider.step)}, repeats=15),
        )
    app = AppTest.from_string(f"from scae_nb.ui.app import page; page({str(PRETRAINED)!r})", default_timeout=120).run()
    yield (
        "The app, with the model in the package",
        median_ms({"ms": lambda: app.slider[0].set_value(next(values)).run()}),
    )
