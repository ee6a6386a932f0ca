import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample, summing

CASES = {
    "ij,jk->ik": [(3, 4), (4, 5)],
    "ij,jk": [(3, 4), (4, 5)],
    "ba": [(3, 4)],
    "aB,Bc,cA": [(2, 3), (3, 4), (4, 5)],
    "ii": [(4, 4)],
    "ii->i": [(4, 4)],
    "iji->j": [(3, 2, 3)],
    "iii,ij->ji": [(3, 3, 3), (3, 2)],
    "i,j->ij": [(3,), (4,)],
    "bi,bi->b": [(3, 5), (3, 5)],
    ",ij->j": [(), (3, 4)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "i...,i...->...": [(3, 2, 4), (3, 4)],
    "...ii->...i": [(2, 3, 3)],
    "bhqd,bhkd->bhqk": [(2, 2, 3, 4), (2, 2, 5, 4)],
    "ab, cd, bc, de -> ea": [(2, 3), (4, 5), (3, 4), (5, 2)],
    "ij,ij,ij->i": [(3, 4), (3, 4), (3, 4)],
    "ik,kj->ji": [(3, 0), (0, 2)],
}


@pytest.mark.parametrize(("equation", "shapes"), CASES.items(), ids=list(CASES))
@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
def test_einsum(equation, shapes, dtype):
    operands = [sample(shape, dtype, -1, 1, seed=i) for i, shape in enumerate(shapes)]
    check(lambda xp, *xs: xp.einsum(equation, *xs), *operands, tolerance=summing(60, 4))


def test_an_axis_of_size_one_broadcasts():
    check(
        lambda xp, a, b: xp.einsum("ij,jk->ik", a, b), sample((3, 1)), sample((4, 2)), tolerance=32
    )


@pytest.mark.parametrize("equation", ["iji->j", "...ij,...jk", "ab, cd, bc, de -> ea"])
def test_gradient(equation):
    check_gradient(lambda *xs: al.einsum(equation, *xs), *map(sample, CASES[equation]))


def test_the_order_keeps_products_small():
    def chain(a, b, v):
        return al.einsum("ij,jk,k->i", a, b, v)

    shapes = (64, 64), (64, 64), (64,)
    report = al.jit(chain).compile(*map(al.Spec, shapes)).profile(*map(al.ones, shapes), repeats=1)
    assert sum(step.flops for step in report.steps) == 2 * (2 * 64 * 64)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "describes 1 operands, got 2"),
        ("ijk,jk", "do not fit shape"),
        ("ij,ik", "'i' has the sizes 3 and 4"),
        ("ii,jk", "in one operand"),
        ("ij,jk->iz", "'z' is in no operand"),
        ("ij,jk->ii", "twice"),
        ("i1,jk", "expected letters"),
        ("...i...,jk", "at most one"),
    ],
)
def test_errors(equation, message):
    check_error(
        ValueError,
        lambda xp, a, b: xp.einsum(equation, a, b),
        sample((3, 4)),
        sample((4, 5)),
        match=message,
        unknown_sizes=False,
    )
