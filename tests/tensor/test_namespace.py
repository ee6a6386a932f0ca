"""The namespace as the Array API's consumers see it."""

import inspect
import subprocess
import sys

import einops
import einops.array_api
import ml_dtypes
import numpy as np
import pytest

import alnico as al
from harness import COMPLEX, FLOATS, INTEGERS, check, sample


@pytest.mark.parametrize("module", [al, al.nn, al.image, al.random, al.sparse])
def test_public_names_are_listed_and_documented(module):
    public = {
        name
        for name, value in vars(module).items()
        if name[0] != "_" and not inspect.ismodule(value)
    }
    assert module is not al or public <= set(module.__all__)
    for name in module.__all__:
        value = getattr(module, name)
        assert not callable(value) or value.__doc__, name


def test_import_loads_only_numpy():
    script = "import sys, alnico; sys.exit(bool({'torch', 'onnx', 'ml_dtypes'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_inspection():
    assert al.ones(1).__array_namespace__(api_version="2025.12") is al
    with pytest.raises(ValueError, match="1999"):
        al.ones(1).__array_namespace__(api_version="1999.12")
    info = al.__array_namespace_info__()
    assert info.capabilities()["max dimensions"] == 16
    assert info.default_device() in info.devices()
    assert info.default_dtypes()["real floating"] == al.zeros(1).dtype
    assert list(info.dtypes(kind=("bool", "complex floating"))) == ["bool", *COMPLEX]
    assert al.isdtype(al.bfloat16, ("integral", "real floating"))
    assert not al.isdtype(al.bool, "numeric")


def test_limits_of_types():
    for dtype in INTEGERS:
        assert al.iinfo(dtype)[:3] == (
            np.iinfo(dtype).bits,
            np.iinfo(dtype).max,
            np.iinfo(dtype).min,
        )
        assert [al.can_cast(dtype, to) for to in INTEGERS] == [
            np.can_cast(dtype, to) for to in INTEGERS
        ]
    for dtype in FLOATS + COMPLEX:
        info, want = al.finfo(al.ones(1, dtype=dtype)), ml_dtypes.finfo(dtype)
        assert info[:5] == tuple(float(getattr(want, field)) for field in info._fields[:5])
    assert al.can_cast(al.float32, al.complex64)
    assert not al.can_cast(al.float64, al.complex64)


def test_einops():
    def case(library, x):
        packed, shapes = library.pack([x, x[:, 0]], "b * w")
        return (
            library.rearrange(x, "b (h p) w -> h (b w) p", p=2),
            library.reduce(x, "b (h p) w -> b h", "max", p=3),
            library.reduce(x, "b h w -> w", "mean"),
            library.repeat(x, "b h w -> b (r h) w c", r=2, c=3),
            packed,
            *library.unpack(packed, shapes, "b * w"),
        )

    x = sample((2, 6, 4))
    check(
        lambda xp, x: case(einops.array_api, x),
        x,
        want=lambda x: case(einops, x),
        unknown_sizes=False,
    )
