"""Programs written against a release, and what it pickled, keep working."""

import json
import pickle
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import alnico as al
import interface

DATA = Path(__file__).parents[1] / "data"
RELEASED = json.loads((DATA / "interface-0.1.json").read_text())


def lost_parameters(before, now):
    """What a call that suited `before` could trip over. Parameters may be added, and loosened."""
    kinds = {text.split(" ", 1)[1]: text.split(" ")[0] for text in now}
    positional = [text for text, kind in kinds.items() if kind.startswith("POSITIONAL")]
    lost, matched = [], set()
    for position, (kind, text) in enumerate(text.split(" ", 1) for text in before):
        name, _, default = text.partition("=")
        if kind.startswith("POSITIONAL"):
            candidates = positional[position : position + 1]
        else:
            candidates = [other for other in kinds if other.partition("=")[0] == name]
        for other in candidates:
            keeps_name = kind == "POSITIONAL_ONLY" or (
                other.partition("=")[0] == name and kinds[other] != "POSITIONAL_ONLY"
            )
            if keeps_name and default in ("", other.partition("=")[2]):
                matched.add(other)
                break
        else:
            lost.append(text)
    required = [t for t, kind in kinds.items() if "=" not in t and not kind.startswith("VAR")]
    return lost + [f"{text} is required" for text in required if text not in matched]


def test_the_comparison_notices_breaks():
    before = ["POSITIONAL_ONLY x", "KEYWORD_ONLY axis=None"]
    assert not lost_parameters(before, ["POSITIONAL_ONLY a", "POSITIONAL_OR_KEYWORD axis=None"])
    assert lost_parameters(before, ["POSITIONAL_ONLY x", "KEYWORD_ONLY axis=0"])
    assert lost_parameters(before, ["POSITIONAL_ONLY x", "KEYWORD_ONLY dim=None"])
    assert lost_parameters(before, [*before, "KEYWORD_ONLY out"])


def test_python_signatures():
    broken = {}
    for name, before in RELEASED["python"].items():
        now = interface.parameters(pkgutil.resolve_name(name))
        if before is not None and now is not None and (lost := lost_parameters(before, now)):
            broken[name] = lost
    assert not broken


def test_c_functions():
    assert not [name for name in RELEASED["c"] if not hasattr(interface.library(), name)]


def test_operations():
    def parts(signature):
        counts, _, attributes = signature.partition("(")[2][:-1].partition("; ")
        numbers = [int(n) for n in re.findall(r"\d+", counts)]
        most = np.inf if "more" in counts else numbers[-1]
        return numbers[0], most, set(filter(None, re.split(r", (?=\w+: )", attributes)))

    now = interface.operations()
    for name, signature in RELEASED["operations"].items():
        least, most, attributes = parts(signature)
        new_least, new_most, new_attributes = parts(now[name])
        assert new_least <= least and new_most >= most and new_attributes >= attributes, name
        assert all(" = " in text for text in new_attributes - attributes), name


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command):
    assert set(interface.flags(command)) >= set(RELEASED["commands"][command])


def test_pickle_finds_every_function_and_class():
    for name in RELEASED["pickled names"]:
        module, qualified = name.split(":")
        assert callable(pickle.loads(b"\x80\x04c%b\n%b\n." % (module.encode(), qualified.encode())))


def test_released_pickles_open():
    saved = pickle.loads((DATA / "objects-0.1.pickle").read_bytes())
    x = np.array([[1, -2]], np.float32)
    assert saved["tensor"].dtype == saved["dtype"] == al.bfloat16
    assert saved["tensor"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (saved["variable"].name, saved["variable"].tolist()) == ("steps", [7, 8])
    assert saved["spec"] == al.Spec(("batch", 2), al.float32)
    assert saved["jitted"](x).tolist() == [[1, 2]]
    # It counts its runs, of which there has been one, and scales by the count.
    assert saved["executable"](x)[0].tolist() == [[2, -4]]

    model, optimizer = saved["model"], saved["optimizer"]
    assert model(x).tolist() == [[-2.5]]  # The weights are 1 and 2, and the bias is 0.5.
    optimizer.update(al.grad(lambda model: al.sum(model(x)))(model))
    np.testing.assert_allclose(model.weight.numpy(), [[0.9, 2.1]], rtol=1e-6)
