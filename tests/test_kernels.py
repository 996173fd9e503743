"""Each Numba kernel against its plain twin."""

import pytest
import torch
from cases import random_case
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from scae_nb.scae.kernels.cpu_renderer import totals
from scae_nb.scae.poses import warp_of
from scae_nb.scae.proposals.flood_fill import owners_of, plain_owners
from scae_nb.scae.renderer import plain_totals

sides = st.integers(1, 23)


def compare(drawing, images, sharpness, **tolerance):
    fused, plain = totals(drawing, images, sharpness), plain_totals(drawing, images, sharpness)
    assert "Fused" in fused.grad_fn.name()
    assert_close(fused, plain, **tolerance)
    probe, inputs = torch.randn_like(plain), [*drawing[:4], sharpness]
    assert_close(
        *(torch.autograd.grad(each, inputs, probe, materialize_grads=True) for each in (fused, plain)), **tolerance
    )


@pytest.mark.parametrize(("channels", "categorical"), [(1, False), (3, False), (2, True), (10, True)])
@given(
    st.integers(0, 2**31),
    st.integers(1, 3),
    st.integers(1, 6),
    st.tuples(*[st.integers(2, 9)] * 2),
    st.tuples(sides, sides),
)
def test_value_and_every_gradient(channels, categorical, seed, batch, capsules, sprite, canvas):
    torch.manual_seed(seed)
    compare(*random_case(batch, capsules, channels, sprite, canvas, categorical))


@pytest.mark.parametrize("categorical", [False, True])
def test_single_precision(categorical):
    compare(*random_case(3, 5, 3, (7, 6), (19, 22), categorical, torch.float32), rtol=2e-3, atol=2e-3)


def test_poses_along_the_axes_and_poses_without_area():
    drawing, images, sharpness = random_case(1, 3, 3, (4, 5), (9, 12), False)
    pose = torch.tensor([[[[3.1, 0, 4], [0, 2.2, 3]], [[0, -2.3, 1], [4.1, 0, 2]], [[0, 0, 2], [0, 0, 2]]]]).double()
    compare(drawing._replace(warp=warp_of(pose).requires_grad_()), images, sharpness)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30, 0.0])
def test_a_wild_warp_touches_no_other_image(value):
    drawing, images, sharpness = random_case(2, 6, 3, (4, 5), (9, 12), False)
    warp = drawing.warp.detach().clone()
    warp[0].view(6, 6).fill_diagonal_(value)
    wild = totals(drawing._replace(warp=warp), images, sharpness)
    wild.sum().backward()
    assert torch.equal(wild[1], totals(drawing, images, sharpness)[1])


def test_indices_are_checked_before_the_kernel_runs():
    drawing, images, sharpness = random_case(2, 3, 4, (4, 5), (9, 12), True)
    with pytest.raises(ValueError, match="classes"):
        totals(drawing, images + 4, sharpness)
    with pytest.raises(ValueError, match="within the canvas"):
        totals(drawing._replace(size=drawing.size + 12), images, sharpness)
    with pytest.raises(ValueError, match="do not fit together"):
        totals(drawing._replace(gain=drawing.gain[:, :2]), images, sharpness)


@given(st.integers(0, 2**31), st.tuples(sides, sides), st.integers(1, 12), st.integers(1, 9), st.floats(0.05, 1))
def test_flood_fill(seed, canvas, capsules, size, tolerance):
    torch.manual_seed(seed)
    keys, strength = torch.rand(2, 2, *canvas), torch.randint(-1, 5, (2, *canvas)).float()
    arguments = (keys, strength, capsules, size, tolerance)
    assert torch.equal(owners_of(*arguments), plain_owners(*arguments))
