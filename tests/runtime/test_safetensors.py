"""Weight files, against the official package and against malformed headers."""

import json
import os
import resource
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import alnico as al

TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8"
METADATA = {"note": 'quotes " and\nlines', "clé": "値"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "poids d'été.safetensors"


def sample():
    values = np.arange(15).reshape(3, 5)
    arrays = {f"as {np.dtype(code)}": values.astype(code) for code in TYPES.split()}
    return arrays | {"scalar": np.array(1.5), "empty": np.ones((0, 3), "f4"), 'é"\\\0': values}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(np.asarray(actual[name]), array, strict=True)


def write(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_reads_what_the_official_package_writes(path):
    safetensors.numpy.save_file(sample(), path, METADATA)
    tensors, metadata = al.load_safetensors(path, return_metadata=True)
    path.write_bytes(b"")  # The tensors own their memory.
    assert_same(tensors, sample())
    assert metadata == METADATA


def test_the_official_package_reads_what_is_written(path):
    al.save_safetensors(path, sample(), metadata=METADATA)
    assert_same(safetensors.numpy.load_file(path), sample())
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == METADATA


def test_bfloat16(path):
    al.save_safetensors(path, {"x": al.asarray([1.0, -2.5], dtype=al.bfloat16)})
    ((_, stored),) = safetensors.deserialize(path.read_bytes())
    assert (stored["dtype"], bytes(stored["data"])) == ("BF16", b"\x80\x3f\x20\xc0")
    loaded = al.load_safetensors(path)["x"]
    assert (loaded.dtype, loaded.tolist()) == (al.bfloat16, [1.0, -2.5])


def test_any_layout_is_saved_by_value(path):
    x = np.arange(12, dtype="f4").reshape(3, 4)
    views = {"fortran": x.T, "reversed": x[::-1, ::2], "repeated": np.broadcast_to(x, (2, 3, 4))}
    al.save_safetensors(path, views | {"big-endian": x.astype(">f4")})
    assert_same(safetensors.numpy.load_file(path), views | {"big-endian": x})


def test_no_tensors(path):
    al.save_safetensors(path, {})
    assert al.load_safetensors(path, return_metadata=True) == ({}, {})


def test_any_nonzero_byte_is_true(path):
    write(path, {"x": entry("BOOL", [3], [0, 3])}, b"\x00\x02\xff")
    assert (~al.load_safetensors(path)["x"]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("header", "size", "reason"),
    [
        (b"[]", 0, "not a JSON object"),
        (b'{"x": ', 0, "not valid JSON"),
        (b'{"\xff": 1}', 0, "not valid JSON"),
        (b'{"x":' + b"[" * 100_000, 0, "nested too deeply"),
        (b'{"x": {}, "x": {}}', 0, "names 'x' twice"),
        ({"x": 1}, 0, "tensor 'x'.* no 'dtype'"),
        ({"x": entry("F8_E4M3")}, 4, "tensor 'x'.*F8_E4M3"),
        ({"x": entry(shape=[-1])}, 4, "sizes for 'shape'"),
        ({"x": entry(shape=[1.0])}, 4, "sizes for 'shape'"),
        ({"x": entry(shape=[2**63])}, 4, "sizes for 'shape'"),
        ({"x": entry(shape=[2**40, 2**40])}, 4, "overflows"),
        ({"x": entry(shape=[1] * 17)}, 4, "more than 16"),
        ({"x": entry(shape=[2])}, 4, "needs 8 bytes"),
        ({"x": entry(offsets=[4, 0])}, 4, "needs 4 bytes"),
        ({"x": entry(offsets=[0])}, 4, "needs 4 bytes"),
        ({"x": entry(offsets=[4, 8])}, 8, "starts at offset 4"),
        ({"x": entry(), "y": entry()}, 4, "starts at offset 0"),
        ({"x": entry()}, 3, "need 4 bytes, but it holds 3"),
        ({"x": entry()}, 5, "need 4 bytes, but it holds 5"),
        ({"x": entry(shape=[2**50], offsets=[0, 2**52])}, 4, "but it holds 4"),
        ({"__metadata__": {"a": 1}}, 0, "text to text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_header(path, header, size, reason):
    write(path, header, bytes(size))
    with pytest.raises(ValueError, match=f"été.safetensors.*{reason}"):
        al.load_safetensors(path)


def test_every_truncation_is_refused(path):
    whole = safetensors.numpy.save({"x": np.ones(3, "f4")})
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="as safetensors"):
            al.load_safetensors(path)


def test_header_limit(path):
    path.write_bytes(struct.pack("<Q", 100_000_001))
    os.truncate(path, 200_000_000)
    with pytest.raises(ValueError, match="at most 100000000"):
        al.load_safetensors(path)


def test_unusable_paths(path):
    with pytest.raises(FileNotFoundError, match="poids"):
        al.load_safetensors(path)
    with pytest.raises(OSError, match="not a regular file"):
        al.load_safetensors(path.parent)
    with pytest.raises(OSError, match=r"cannot write .*poids"):
        al.save_safetensors(path / "x", {})
    with pytest.raises(ValueError, match="null"):
        al.save_safetensors(f"{path}\0.bak", {})


@pytest.mark.parametrize(
    ("tensors", "error", "reason"),
    [
        ({"z": np.ones(1, "c16")}, TypeError, "'z'.*complex128"),
        ({"__metadata__": np.ones(1)}, ValueError, "reserved"),
        ({1: np.ones(1)}, TypeError, "expected text"),
        ({"x": al.Graph().placeholder((1,))}, TypeError, "save"),
    ],
)
def test_what_cannot_be_saved(path, tensors, error, reason):
    with pytest.raises(error, match=reason):
        al.save_safetensors(path, tensors)
    assert not path.exists()


def test_a_failed_write_leaves_the_old_file(path):
    al.save_safetensors(path, sample())
    script = "import alnico as al, sys; al.save_safetensors(sys.argv[1], {'x': al.ones(10**6)})"
    result = subprocess.run(
        [sys.executable, "-c", script, path],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
    )
    assert b"cannot write" in result.stderr
    assert list(path.parent.iterdir()) == [path]
    assert_same(al.load_safetensors(path), sample())


def test_overwriting_keeps_links_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    al.save_safetensors(link, sample())
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_same(al.load_safetensors(path), sample())
