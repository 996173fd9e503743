"""The Triton kernels, with or without a GPU."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

triton = pytest.importorskip("triton")


def test_the_kernels_match_their_plain_twins():
    """In a process of its own, because Triton chooses its interpreter when a kernel is defined."""
    interpret = {} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"}
    subprocess.run(
        [sys.executable, Path(__file__).with_name("triton_checks.py")], env=os.environ | interpret, check=True
    )


SIZES = dict.fromkeys(["capsules", "n", "h", "w", "height", "width"], "i32")
DRAWING = SIZES | {"background": "*u8", "size": "*i64"}
REGIONS = SIZES | dict.fromkeys(["order", "starters", "owners", "holders"], "*i64")
CASES = [
    ("gpu_renderer", name, DRAWING | types, {"BLOCK": 128} | constants)
    for name in ("_forward", "_backward")
    for types, constants in (
        ({}, {"CLASSES": False, "CHANNELS": 4}),
        ({"images": "*i64"}, {"CLASSES": True, "CHANNELS": 1}),
    )
] + [
    (
        "gpu_flood_fill",
        "_owners",
        REGIONS | {"size": "i32", "limit": "*fp64", "scratch": "*i32"},
        {"SHIFTS": 3, "CHANNELS": 3},
    ),
    ("gpu_flood_fill", "_deal", REGIONS, {"LANES": 64}),
]


@pytest.mark.parametrize(("module", "name", "types", "constants"), CASES)
def test_the_kernels_compile_for_sm_90(module, name, types, constants):
    kernel = getattr(import_module(f"scae_nb.scae.kernels.{module}"), name)
    signature = {each: "constexpr" if each in constants else types.get(each, "*fp32") for each in kernel.arg_names}
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    assert ".target sm_90" in triton.compile(triton.compiler.ASTSource(kernel, signature, constants), target).asm["ptx"]
