"""Our declarations of Apple's API agree with the table of it, and the stand-in is strict."""

import re
from pathlib import Path

import mpsgraph
import numpy as np
import pytest

from test_mpsgraph import API

ROOT = Path(__file__).parents[2]
HEADERS = sorted((ROOT / "third_party" / "apple" / "frameworks").glob("*/*.h"))
ROWS = {(row["kind"], row["class"], row["name"], row["scope"]): row for row in API}


def squeezed(text):
    return re.sub(r"\s", "", text)


def declarations(text):
    """Each as its key in the table, its fields there, and its annotations."""
    text = re.sub(r"//.*|^#.*|@(class|protocol) [\w, ]+;", "", text, flags=re.MULTILINE)
    owner = None
    while text := text.strip():
        if m := re.match(r"@(interface|protocol) (\w+)(?: : (\w+))?(?: <(\w+)>)?", text):
            owner, kind = m[2], "class" if m[1] == "interface" else "protocol"
            yield (kind, owner, owner, ""), {"return_type": m[3], "arg_types": m[4]}, None
        elif m := re.match(r"enum (\w+) : (\w+) \{([^}]*)\};", text):
            yield ("enum", m[1], m[1], ""), {"return_type": m[2]}, None
            for name, notes, value in re.findall(r"(\w+)([^=]*)= (\w+),", m[3]):
                yield ("constant", m[1], name, ""), {"value": str(int(value, 0))}, notes
        elif m := re.match(r"using (\w+) =([^;]+);", text):
            yield ("typedef", "", m[1], ""), {"return_type": m[2]}, None
        elif m := re.match(r'extern "C" (\S+) (\w+)\((.*)\);', text):
            yield ("function", "", m[2], ""), {"return_type": m[1], "arg_types": m[3]}, ""
        elif m := re.match(r"@property(\(\w+\))? (\S+)\s+(\w+)([^;]*);", text):
            fields = {"return_type": m[2], "readonly": str(m[1] == "(readonly)")}
            yield ("property", owner, m[3], "instance"), fields, m[4]
        elif m := re.match(r"([-+]) \((.*?)\)(\w+)([^;]*);", text):
            parts = re.findall(r"(\w+:)\((.*?)\)\w+", m[3] + m[4])
            name, scope = "".join(word for word, _ in parts) or m[3], m[1] == "+"
            fields = {"return_type": m[2], "arg_types": ";".join(kind for _, kind in parts)}
            yield ("method", owner, name, "class" if scope else "instance"), fields, m[4]
        else:
            m = re.match("@end", text)
            assert m, f"cannot read {text[:80]!r}"
        text = text[m.end() :]


def check_declarations(text):
    found = list(declarations(text))
    assert found
    for key, fields, annotations in found:
        assert key in ROWS
        row = ROWS[key] | {"readonly": str("readonly" in ROWS[key]["attributes"])}
        for name, value in fields.items():
            assert squeezed(value or "") == squeezed(row[name]), key
        if annotations is not None:
            is_newer = [int(part or 0) for part in row["macos"].split(".")][:2] > [14, 0]
            since = re.findall(r"APPLE_SINCE\((.*?)\)", annotations)
            assert since == [row["macos"]] * is_newer, key
            assert ("APPLE_DEPRECATED" in annotations) == bool(row["deprecated"]), key


@pytest.mark.parametrize("header", HEADERS, ids=lambda path: path.name)
def test_each_declaration_is_in_the_table(header):
    check_declarations(header.read_text())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("rintWithTensor", "rIntWithTensor"),
        ("scale:(float)", "scale:(double)"),
        ("MPSGraphScatterModeMul = 2", "MPSGraphScatterModeMul = 1"),
        ("MPSGraphOptions : uint64_t", "MPSGraphOptions : uint32_t"),
        ("+ (instancetype)descriptor;", "- (instancetype)descriptor;"),
        (" APPLE_SINCE(26.0)", ""),
        (" APPLE_SINCE(14.4)", ""),
        ("@property(readonly)", "@property"),
    ],
)
def test_a_wrong_declaration_is_found(right, wrong):
    text = HEADERS[-1].read_text()
    with pytest.raises(AssertionError):
        check_declarations(text.replace(right, wrong))


def test_the_stand_in_models_exactly_what_is_declared():
    keys = [key for key, _, _ in declarations(HEADERS[-1].read_text())]
    declared = {key[2].split(":")[0] for key in keys if key[:2] == ("method", "MPSGraph")}
    assert declared - {"compileWithDevice", "placeholderWithShape"} == set(mpsgraph.OPERATIONS)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("additionWithPrimaryTensor", (ones(2), ones(2, dtype="float16"))),
        ("matrixMultiplicationWithPrimaryTensor", [ones(2, 2, dtype="int32")] * 2),
        ("matrixMultiplicationWithPrimaryTensor", (ones(16, 32767), ones(32767, 16))),
        ("matrixMultiplicationWithPrimaryTensor", [ones(2, 2, 2, dtype="float16")] * 2),
        ("matrixMultiplicationWithPrimaryTensor", [ones(2, 2, dtype="complex64")] * 2),
        ("scaledDotProductAttentionWithQueryTensor", (*[ones(1, 1, 2, 2)] * 3, None, 1.0)),
        ("bitwiseANDWithPrimaryTensor", [ones(2, dtype="int64")] * 2),
        ("reductionSumWithTensor", (ones(1, 1, 1, 1, 2), 0)),
        ("cumulativeSumWithTensor", (ones(1, 1, 1, 1, 2), 0)),
        ("gatherAlongAxis", (0, ones(1), ones(1, dtype="int32"))),
        ("maximumWithNaNPropagationWithPrimaryTensor", [ones(2, dtype="int32")] * 2),
        ("argSortWithTensor", (ones(2, dtype="int64"), 0, False)),
        ("argSortWithTensor", (ones(2, 2, dtype="int32"), 0, False)),
        ("floorWithTensor", (ones(2, dtype="int64"),)),
        ("divisionWithPrimaryTensor", [ones(2, dtype="int32")] * 2),
        ("castTensor", (ones(1) * np.nan, 0x20000020)),
    ],
)
def test_the_stand_in_refuses_what_mpsgraph_gets_wrong(name, arguments):
    with pytest.raises(mpsgraph.Violation):
        mpsgraph.OPERATIONS[name](*arguments)


@pytest.mark.parametrize(
    "tensor",
    [ones(), ones(0), ones(*[1] * 17), ones(1, dtype="float64"), np.broadcast_to(ones(), 2**30)],
)
def test_the_stand_in_refuses_what_mpsgraph_cannot_hold(tensor):
    with pytest.raises(mpsgraph.Violation):
        mpsgraph.check_tensor(tensor)
