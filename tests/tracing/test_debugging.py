import inspect

import pytest

import alnico as al


def line_of(function, offset):
    """The pattern of a place so many lines into a function."""
    return rf"test_debugging\.py:{inspect.getsourcelines(function)[1] + offset}\b"


def lookup(x, i):
    y = x * 2
    return y[i] + 1


def lookup_in_loop(x, i):
    def body(step, total):
        return total + x[i + step]

    return al.for_loop(0, 2, body, al.zeros(1))


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("function", [lookup, lookup_in_loop])
def test_an_index_out_of_range_names_its_line(function, level):
    with pytest.raises(IndexError, match=line_of(function, 2)):
        al.jit(function, optimization_level=level)(al.ones(3), al.asarray([7]))


def test_a_size_that_does_not_fit_names_its_line():
    def product(a, b):
        return a @ b

    exe = al.jit(product).compile(al.Spec(("n",)), al.Spec(("m",)))
    with pytest.raises(ValueError, match=line_of(product, 1)):
        exe(al.ones(2), al.ones(3))
