"""Sharing memory with NumPy and PyTorch, and tensors as Python values."""

import copy
import gc
import hashlib
import operator
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import alnico as al
from harness import DTYPES, assert_close, sample, scattered

EXPORTS = [np.from_dlpack, np.asarray, al.Tensor.numpy, lambda x: np.asarray(memoryview(x))]


class OldProducer:
    """Speaks DLPack as it was before version 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bfloat16"])
def test_numpy_shares_memory_both_ways(dtype):
    for array in [sample((2, 3), dtype), scattered(sample((2, 3), dtype)), sample((), dtype)]:
        for x in [al.asarray(array), al.from_dlpack(array), al.from_dlpack(OldProducer(array))]:
            for export in [*EXPORTS, lambda x: np.from_dlpack(OldProducer(x))]:
                result = export(x)
                assert (result.dtype, result.strides) == (array.dtype, array.strides)
                assert result.ctypes.data == array.ctypes.data


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch_shares_memory_both_ways(dtype):
    import torch

    tensor = torch.ones((3, 4), dtype=getattr(torch, dtype))[1:].T
    x = al.asarray(tensor)
    x[0, 0] = 0
    back = torch.from_dlpack(x)
    assert (back.dtype, back.stride(), back.data_ptr()) == (
        tensor.dtype,
        tensor.stride(),
        tensor.data_ptr(),
    )
    assert (tensor[0, 0].item(), x.dtype.name) == (0, dtype)
    assert al.add(tensor, x).shape == (4, 2)


def test_awkward_arrays_are_accepted():
    values = sample((4, 3), "float32")
    records = np.zeros((4, 3), [("tag", "u1"), ("value", "f4")])
    records["value"] = values
    unaligned = np.frombuffer(b"\0" + values.tobytes(), "float32", offset=1).reshape(4, 3)
    for array in [values.astype(">f4"), np.asfortranarray(values), records["value"], unaligned]:
        assert_close(al.negative(array), -values, "float32", exact=True)
    assert al.from_dlpack(OldProducer(unaligned.base.copy())).shape == (12,)


def test_any_nonzero_byte_is_true():
    flags = np.array([255, 0, 2], "uint8").view(bool)
    assert (al.sum(flags).item(), al.logical_not(flags).tolist()) == (2, [False, True, False])


def test_numpy_works_on_tensors():
    x, array = al.asarray([1.0, 4.0]), np.ones(2, "float32")
    alias = array
    array += x
    assert array is alias
    assert array.tolist() == [2, 5]
    assert (np.sqrt(x).tolist(), np.max(x), np.zeros(1, x.dtype).dtype) == ([1, 2], 4, np.float32)
    assert x.dtype == np.float32 != al.float64
    assert al.jit(lambda x: np.float32(2) * x + array @ x)(x).tolist() == [24, 30]


def test_read_only_memory_stays_read_only():
    array = np.arange(3.0)
    array.flags.writeable = False

    class Producer:
        __dlpack__ = array.__dlpack__

    for x in [al.asarray(array), al.from_dlpack(Producer()), al.broadcast_to(al.ones(()), 3)]:
        for write in [lambda x: operator.iadd(x, 1), lambda x: operator.setitem(x[::-1], [0], 1)]:
            with pytest.raises(ValueError, match="cannot write"):
                write(x)
        assert not any(export(x).flags.writeable for export in EXPORTS)
        assert not np.shares_memory(np.from_dlpack(OldProducer(x)), x)
        with pytest.raises(BufferError):
            x.__dlpack__(copy=False)


def test_copy_flags():
    x = al.ones(3)
    assert not np.shares_memory(np.from_dlpack(x, copy=True), x)
    assert not np.shares_memory(np.array(x), x)
    assert not np.shares_memory(al.from_dlpack(x.numpy(), copy=True), x)
    assert al.asarray(x) is x is x.to_device("cpu")
    assert np.asarray(al.astype(x, al.bfloat16)).dtype == np.float32
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(2, 0))


def test_buffers_without_strides_must_be_contiguous():
    x = al.reshape(al.arange(6), (2, 3))
    assert hashlib.sha1(x).digest() == hashlib.sha1(np.arange(6)).digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha1(x.T)


@pytest.mark.parametrize("export", [*EXPORTS, al.Tensor.__dlpack__, lambda x: x[1:]])
@pytest.mark.parametrize("borrow", [al.asarray, lambda array: al.from_dlpack(OldProducer(array))])
def test_memory_lives_as_long_as_its_last_user(borrow, export):
    array = np.arange(5.0)
    alive = weakref.ref(array)
    users = [export(borrow(array))]
    del array
    gc.collect()
    assert alive() is not None
    thread = threading.Thread(target=users.clear)
    thread.start()
    thread.join()
    assert alive() is None


def test_the_interpreter_exits_with_memory_shared_and_work_running():
    script = """
import alnico as al, numpy as np, threading, time
x = np.from_dlpack(al.asarray(np.ones(3)))
y = al.asarray(x)
def spin():
    while True:
        al.exp(al.ones(100000))
threading.Thread(target=spin, daemon=True).start()
time.sleep(0.05)
g = al.Graph().__enter__()
z = al.ones(3) + y
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_pickle_and_copy(dtype):
    array = scattered(sample((2, 3), dtype))
    for duplicate in [lambda x: pickle.loads(pickle.dumps(x)), copy.copy, copy.deepcopy]:
        for source in [array, array[:0], array[0, 0, ...]]:
            x = duplicate(al.asarray(source))
            assert_close(x, source, dtype, exact=True)
            assert not np.shares_memory(x, array)
        assert duplicate(x.dtype) is x.dtype


def test_python_numbers():
    assert al.asarray([[2**63]], dtype=al.uint64).item() == 2**63
    assert al.asarray([1.5, 2], dtype=al.bfloat16).tolist() == [1.5, 2]
    x = al.asarray(2.5)
    assert (int(x), float(x), complex(x), bool(x), f"{x:.2f}") == (2, 2.5, 2.5 + 0j, True, "2.50")
    assert "abc"[al.asarray(1)] == "b"
    with pytest.raises(ValueError, match=r"al\.any"):
        bool(al.ones(2))
    for convert, number in [(operator.index, 1.0), (float, 1j)]:
        with pytest.raises(TypeError):
            convert(al.asarray(number))


def test_repr():
    assert repr(al.asarray(1.5)) == "Tensor(1.5, dtype=float32)"
    assert repr(al.eye(2, dtype=al.int8)) == "Tensor([[1, 0],\n        [0, 1]], dtype=int8)"
    assert repr(al.zeros((0, 2))) == "Tensor([], shape=(0, 2), dtype=float32)"
    assert "..., 1997, 1998, 1999], shape=(2000,)" in repr(al.arange(2000))
    x = al.Graph().placeholder(("n", 2))
    assert repr(x) == "Tensor(traced, shape=(n, 2), dtype=float32)"


def test_any_nonzero_byte_from_dlpack_is_true():
    import torch

    flags = torch.tensor([2, 1, 0, 255], dtype=torch.uint8).view(torch.bool)
    assert al.sum(flags).item() == al.sum(al.from_dlpack(flags)).item() == 3
    with pytest.raises(ValueError, match="without a copy"):
        al.from_dlpack(flags, copy=False)
    al.jit(lambda x: x.__setitem__(0, False))(flags)
    assert flags.tolist() == [False, True, False, True]
    al.from_dlpack(flags, copy=False)[0] = True
    assert flags[0]


def test_a_producer_on_another_device_is_asked_for_a_copy():
    class Foreign:
        def __dlpack_device__(self):
            return 10, 0  # ROCm.

        def __dlpack__(self, *, dl_device=None, copy=None, **options):
            if dl_device != (1, 0) or copy is False:
                raise BufferError("reaching the host takes a copy")
            return np.arange(3).__dlpack__(**options)

    for wanted in True, None:
        assert al.from_dlpack(Foreign(), device="cpu", copy=wanted).tolist() == [0, 1, 2]
    with pytest.raises(BufferError):
        al.from_dlpack(Foreign(), device="cpu", copy=False)
