"""Mapping and copying a tensor's elements in the three layouts."""

import numpy as np
import pytest

import alnico as al

LAYOUTS = ["nchw", "nhwc", "nc4hw4"]
SHAPES = [(), (5,), (2, 5), (2, 5, 3), (3, 9, 2, 4), (1, 8, 2, 1, 3), (2, 0, 3), (2, 37, 19, 11)]


def stored(x, layout):
    if layout == "nchw" or x.ndim < 2:
        return x
    last = np.moveaxis(x, 1, -1)
    if layout == "nhwc":
        return last
    padded = np.pad(last, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[1] % 4)])
    return np.moveaxis(padded.reshape(*last.shape[:-1], padded.shape[-1] // 4, 4), -2, 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64", "complex128"])
def test_every_way_in_and_out(layout, dtype):
    for shape in SHAPES:
        values = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
        wanted = stored(values, layout)
        for x in (al.asarray(values), al.asarray(np.array(values, order="F"))):
            np.testing.assert_array_equal(x.copy_to_host(layout=layout), wanted, strict=True)
            flat = np.ones(wanted.size, dtype)
            assert x.copy_to_host(flat, layout=layout) is flat
            np.testing.assert_array_equal(flat, wanted.ravel())
            with x.map("read", layout=layout) as array:
                assert array.flags.c_contiguous and not array.flags.writeable
                np.testing.assert_array_equal(array, wanted, strict=True)
        copied, mapped = al.zeros(shape, dtype=dtype), al.asarray(np.zeros(shape, dtype, "F"))
        copied.copy_from_host(wanted, layout=layout)
        with mapped.map("write", layout=layout) as array:
            array[...] = wanted
        np.testing.assert_array_equal(copied.numpy(), values)
        np.testing.assert_array_equal(mapped.numpy(), values)


def test_a_matching_map_is_the_tensors_own_memory():
    x = al.zeros((2, 3))
    with x.map("write") as array:
        assert np.shares_memory(array, x.numpy())
    assert not np.shares_memory(x.copy_to_host(), x.numpy())


@pytest.mark.parametrize("dtype", [al.float32, al.bfloat16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_write_map_holds_the_contents_and_survives_an_exception(layout, dtype):
    x = al.ones((1, 2, 2), dtype=dtype)
    with pytest.raises(KeyError), x.map("write", layout=layout) as array:
        array.flat[0] += 2
        raise KeyError
    assert x.tolist() == [[[3, 1], [1, 1]]]


def test_copy_from_its_own_memory():
    x = al.reshape(al.arange(9.0), (1, 3, 3))
    x.copy_from_host(x.numpy(), layout="nhwc")
    np.testing.assert_array_equal(x.numpy()[0], np.arange(9).reshape(3, 3).T)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_write_to_a_variable_assigns(layout):
    variable = al.Variable(al.ones((1, 2, 1)))
    before = variable.numpy()
    with variable.map("write", layout=layout) as array:
        array.flat[1] = 5
    assert variable.tolist() == [[[1], [5]]] and before.sum() == 2


def test_refusals():
    x, zeros = al.ones((2, 3, 4)), np.zeros((2, 3, 4), np.float32)
    with pytest.raises(ValueError, match=r"\(2, 4, 3\) in layout 'nhwc', got \(2, 3, 4\)"):
        x.copy_from_host(zeros, layout="nhwc")
    with pytest.raises(TypeError, match="float64"):
        x.copy_to_host(np.zeros((2, 3, 4)))
    with pytest.raises(ValueError, match="byte order"):
        x.copy_to_host(zeros.astype(">f4"))
    with pytest.raises(ValueError, match="read-only"):
        x.copy_to_host(np.frombuffer(zeros.tobytes(), np.float32))
    with pytest.raises(ValueError, match="repeats"):
        al.broadcast_to(al.ones(4), (2, 3, 4)).copy_from_host(zeros)
    fixed = al.asarray(np.frombuffer(zeros.tobytes(), np.float32), copy=False)
    with pytest.raises(ValueError, match="read-only"), fixed.map("write"):
        pytest.fail("the block must not start")
    with pytest.raises(ValueError, match="'chw'"):
        x.copy_to_host(layout="chw")
    with pytest.raises(ValueError, match="'append'"), x.map("append"):
        pass
    with pytest.raises(TypeError, match="traced"), al.Graph().placeholder((2,)).map("read"):
        pass
    assert al.all(x == 1)
