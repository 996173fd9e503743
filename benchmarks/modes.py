"""Each of the 22 modes on the built-in shapes that suit it: what it learns, its gradients, and what padding changes.

python benchmarks/modes.py [NUMBER ...] [--minutes M]
"""

import torch
from common import arguments, keep, report_quality, trained

import scae_nb as sn
from scae_nb.scae.config import MODES


def padding_error(model: sn.SCAE, images: list[torch.Tensor]) -> float:
    """The most that the likelihood or any number in the parse differs, alone and in a batch padded with junk."""
    batch, mask = sn.pad_images(images)
    batch = batch.where(mask[:, None], 9.0) if batch.is_floating_point() else batch.where(mask, 99)

    def numbers(*inputs: torch.Tensor) -> torch.Tensor:
        fields = [each for refine in (0, None) for each in vars(model.parse(*inputs, refine=refine).parts).values()]
        return torch.cat([each.reshape(len(each), -1) for each in (model(*inputs).log_likelihood, *fields)], 1)

    return (numbers(batch, mask) - torch.cat([numbers(image[None]) for image in images])).abs().max().item()


if __name__ == "__main__":
    options = arguments(__doc__, [str(number) for number in range(len(MODES))], 1)
    for number in options.cases:
        mode = MODES[int(number)]
        learn = trained("shapes", options.minutes, proposals="regions", **mode)
        model, test = learn.model.cpu(), learn.test_images.sample(100)
        model.train()(*sn.pad_images(list(test))).loss.backward()
        gradients = all(each.grad.isfinite().all() and each.grad.any() for each in model.parameters())
        padding = padding_error(model.eval(), list(test)[:16])
        name = "-".join(map(str, mode.values()))
        report_quality(name, model, test, minutes=options.minutes, every_gradient=gradients, padding_error=padding)
        keep(model, test, options.out / name)
