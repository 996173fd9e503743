"""Shared helpers."""

import pytest
import torch
from hypothesis import settings

from scae_nb.scae.config import MODES

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=MODES, ids=lambda mode: "-".join(map(str, mode.values())))
def mode(request):
    """Each of the 22 modes, as settings."""
    return request.param
