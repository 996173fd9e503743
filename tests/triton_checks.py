"""Each Triton kernel against its plain twin: on a GPU, or on the CPU with TRITON_INTERPRET=1. See test_triton.py."""

import torch
from cases import random_case
from torch.testing import assert_close

from scae_nb.scae.kernels import gpu_flood_fill, gpu_renderer
from scae_nb.scae.proposals.flood_fill import plain_owners
from scae_nb.scae.proposals.search import deal
from scae_nb.scae.renderer import plain_totals

DEVICE, ROUNDS = ("cuda", 12) if torch.cuda.is_available() else ("cpu", 1)


def rendered(drawing, images, sharpness, probe):
    """The totals and their gradients, written over NaN so that a value which is left out shows."""
    inputs = [each.detach().to(DEVICE) for each in drawing], images.to(DEVICE), sharpness.detach().to(DEVICE)
    shapes = probe.shape, drawing.sprites.shape, (*drawing.gain.shape, 9)
    totals, d_sprites, d = (torch.full(each, torch.nan, dtype=probe.dtype, device=DEVICE) for each in shapes)
    gpu_renderer.forward(*inputs, totals)
    gpu_renderer.backward(*inputs, totals, probe.to(DEVICE), d_sprites, d)
    return [totals, d_sprites, d[..., :6].unflatten(2, (2, 3)), d[..., 6], d[..., 7], d[..., 8].sum()]


def check_renderer():
    kinds = [(1, False, torch.float64), (3, False, torch.float64), (10, True, torch.float64), (3, False, torch.float32)]
    for turn in range(ROUNDS):
        for channels, classes, dtype in [*kinds, (10, True, torch.float32), (19, False, torch.float32)]:
            canvas = (13 + 4 * turn, 17 + 6 * turn)
            drawing, images, sharpness = random_case(2, 5, channels, (5, 7), canvas, classes, dtype)
            plain = plain_totals(drawing, images, sharpness)
            probe = torch.randn_like(plain)
            slopes = torch.autograd.grad(plain, [*drawing[:4], sharpness], probe, materialize_grads=True)
            for ours, theirs in zip(rendered(drawing, images, sharpness, probe), [plain, *slopes]):
                most = (1e-9 if dtype == torch.float64 else 1e-3) * (theirs.norm() + 1e-3)
                assert (ours.cpu() - theirs).norm() <= most, (channels, classes, dtype, ours, theirs)


def check_wild_warps():
    drawing, images, sharpness = random_case(2, 6, 3, (4, 5), (9, 12), False)
    plain = plain_totals(drawing, images, sharpness).detach()
    for value in (torch.nan, torch.inf, 1e30, 0.0):
        warp = drawing.warp.detach().clone()
        warp[0].view(6, 6).fill_diagonal_(value)
        assert_close(rendered(drawing._replace(warp=warp), images, sharpness, plain)[0][1].cpu(), plain[1])


def check_flood_fill():
    for turn in range(ROUNDS):
        for n, size, tolerance in ((5, 3, 0.6), (3, 9, torch.inf), (4, 1, 0.1)):
            canvas = 11 + 5 * turn, 15 + 7 * turn
            keys, strength = torch.rand(2, 2, *canvas), torch.randint(-1, 5, (2, *canvas)).float()
            strength[1, 2:] = -1  # so that it runs out of seeds
            ours = gpu_flood_fill.owners(
                keys.to(DEVICE), strength.to(DEVICE), n + 3 * turn, size + 2 * turn, tolerance, 3
            )
            assert torch.equal(ours.cpu(), plain_owners(keys, strength, n + 3 * turn, size + 2 * turn, tolerance))


def check_deal():
    for n in (1, 5, 9, 40, 200)[: 2 + ROUNDS]:
        worth = torch.randn(3, n, n)
        worth[1, n // 2 :], worth[2, 0, 0] = 0, torch.nan  # empty regions tie
        ours, worth = gpu_flood_fill.deal(worth.to(DEVICE)).cpu(), worth.nan_to_num()
        assert torch.equal(ours.sort().values, torch.arange(n).expand(3, -1))
        assert_close(*(worth.gather(1, each[:, None]).sum(2) for each in (ours, deal(worth))))


if __name__ == "__main__":
    torch.manual_seed(0)
    for check in (check_renderer, check_wild_warps, check_flood_fill, check_deal):
        check()
        print(f"{check.__name__} passed on {DEVICE}", flush=True)
