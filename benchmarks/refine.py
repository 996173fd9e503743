"""What `parse` costs for one small image, alone and in a batch of 64, with and without refinement.

python benchmarks/refine.py RUN SOURCE
"""

import sys
import time

import torch
from common import report

import scae_nb as sn


def milliseconds(model: sn.SCAE, images: list[torch.Tensor], refine: int | None) -> float:
    start = time.perf_counter()
    model.parse(*sn.pad_images(images), refine)
    return 1000 * (time.perf_counter() - start) / len(images)


if __name__ == "__main__":
    run, source = sys.argv[1:]
    model = sn.load(run)
    images = list(sn.read_images(source, like=model).sample(192))
    for refine in (0, model.config.refine):
        milliseconds(model, images[:16], refine)
        alone = torch.tensor([milliseconds(model, [image], refine) for image in images])
        batched = sum(milliseconds(model, images[start::3], refine) for start in range(3)) / 3
        report(
            f"refine={refine}",
            median_ms=alone.median().item(),
            mean_ms=alone.mean().item(),
            p90_ms=alone.quantile(0.9).item(),
            batched_ms=batched,
        )
