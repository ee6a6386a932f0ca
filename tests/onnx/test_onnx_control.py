"""Branches, loops, functions and sequences, against ONNX Runtime."""

import pickle

import numpy as np
import onnx.parser
import pytest

import alnico as al
from alnico.onnx import InferenceSession, load
from onnx_models import assert_close, check, check_session, normal, parse
from refusals import HUGE_WORK, RUNNERS

CONSTANTS = {
    **{name: np.array(i) for i, name in enumerate(["zero", "one", "two", "three"])},
    **{"first": [0], "second": [1], "yes": np.array(True), "limit": np.float32(40)},
    "ten": np.array(10),
}
FEEDS = [{"x": sign * abs(normal(n, 3))} for n in (1, 2, 5) for sign in (1, -1)]
IS_POSITIVE = "s = ReduceSum<keepdims = 0>(x) z = CastLike(zero, x) c = Greater(s, z)"
ROWS = "shape = Shape(x) n = Gather(shape, zero)"
STEP = "(int64 i, bool go, float[?, ?] v)"

BODIES = {
    "branches of one shape": f"""{IS_POSITIVE}
        y = If<then_branch = a () => (p) {{ p = Exp(x) }},
               else_branch = b () => (q) {{ q = Neg(x) }}>(c)""",
    "branches of different shapes": f"""{IS_POSITIVE}
        t = If<then_branch = a () => (p) {{ p = Concat<axis = 0>(x, x) }},
               else_branch = b () => (q) {{ q = Slice(x, first, second, second) }}>(c)
        u = Shape(t) w = ConstantOfShape(u) y = Add(t, w)""",
    "a branch whose shape depends on data": f"""{IS_POSITIVE}
        y = If<then_branch = a () => (p) {{ p = NonZero(x) }},
               else_branch = b () => (q) {{ r = Relu(x) q = NonZero(r) }}>(c)""",
    "a branch on sizes, which alone may index": f"""{ROWS} c = Greater(n, three)
        y = If<then_branch = a () => (p) {{ p = Gather(x, three) }},
               else_branch = b () => (q) {{ q = Gather(x, zero) }}>(c)""",
    "a branch that the rank decides": """shape = Shape(x) r = Size(shape) c = Equal(r, two)
        y = If<then_branch = a () => (p) { p = Unsqueeze(x, first) },
               else_branch = b () => (q) { q = Identity(x) }>(c)""",
    "constants stay known inside a branch": f"""{IS_POSITIVE}
        y = If<then_branch = a () => (p) {{ k = Constant<value_floats = [1.0, 2.0]>()
                   p = Resize(x, , k) }},
               else_branch = b () => (q) {{ axes = Sub(second, one)
                   q = ReduceSum(x, axes) }}>(c)""",
    "a counted loop over outer values": f"""{ROWS}
        v2, y = Loop<body = l {STEP} => (g, w, r) {{
            g = Identity(go) r = Gather(v, i) w = Add(v, x) }}>(n, yes, x)""",
    "a loop that grows until data stop it": f"""a = Abs(x)
        w2, rows = Loop<body = l {STEP} => (g, w, total) {{
            w = Concat<axis = 0>(v, a) total = ReduceSum<keepdims = 0>(w) g = Less(total, limit)
        }}>(, yes, a)
        y = Sum(w2, limit) y2 = Identity(rows)""",
    "a loop that breaks without a first condition": f"""
        y = Loop<body = l {STEP} => (g, w) {{ g = Less(i, two) w = Add(v, x) }}>(ten, , x)""",
    "a loop that only its body stops": f"""
        y = Loop<body = l {STEP} => (g, w) {{ g = Less(i, two) w = Add(v, x) }}>(, , x)""",
    "a loop that appends to one row": f"""row = Slice(x, first, second)
        y = Loop<body = l {STEP} => (g, w) {{
            g = Identity(go) w = Concat<axis = 0>(v, row) }}>(three, yes, row)""",
    "a scalar that a loop makes a vector": f"""{ROWS} s = ReduceSum<keepdims = 0>(x)
        row = ReduceSum<keepdims = 0>(x, first) steps = Add(n, one)
        y, y2 = Loop<body = l (int64 i, bool go, float[] v) => (g, w, r) {{
            g = Identity(go) w = Add(v, row) r = Neg(w) }}>(steps, yes, s)""",
    "a counter that is declared as a vector": """
        y = Loop<body = l (int64[1] i, bool go, float[?, ?] v) => (g, w) {
            g = Identity(go) c = Gather<axis = 1>(x, i) w = Concat<axis = 1>(v, c)
        }>(two, yes, x)""",
    "a loop that never starts": f"""
        y = Loop<body = l {STEP} => (g, w) {{
            g = Identity(go) w = Concat<axis = 1>(v, v) }}>(zero, yes, x)""",
    "nested loops and branches": f"""{ROWS}
        y = Loop<body = l {STEP} => (g, w) {{
            g = Identity(go) c = Less(i, two)
            w = If<then_branch = a () => (p) {{
                p = Loop<body = m (int64 j, bool on, float[?, ?] u) => (h, t) {{
                    h = Identity(on) t = Concat<axis = 0>(u, x) }}>(two, yes, v) }},
                else_branch = b () => (q) {{ q = Sin(v) }}>(c) }}>(n, yes, x)""",
    "a loop that builds a sequence": """parts = SplitToSequence<axis = 1>(x) none = SequenceEmpty()
        n = SequenceLength(parts)
        built = Loop<body = l (int64 i, bool go, seq(float[?, ?]) s) => (g, t) {
            g = Identity(go) p = SequenceAt(parts, i) e = Exp(p) t = SequenceInsert(s, e, zero)
        }>(n, yes, none)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(built)""",
    "a scan along another axis": """start = ReduceMax<keepdims = 0>(x, second)
        last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], body = l (float[?] s, float[?] item) => (t, u) {
            t = Add(s, item) u = Mul(t, start) }>(start, x)""",
}


@pytest.mark.parametrize("name", BODIES)
def test_control_flow(name):
    body = BODIES[name]
    outputs = "y, y2" if "y2" in body else "y"
    executable = check(parse(f"(float[n, 3] x) => ({outputs}) {{ {body} }}", **CONSTANTS), *FEEDS)
    # It can be wrapped, and saved.
    wrapped = al.jit(lambda x: executable(x)[0] * 2).compile(x=al.Spec(("rows", 3)))
    saved = pickle.loads(pickle.dumps(wrapped))
    for feed in FEEDS:
        assert_close(saved(**feed)[0], executable(**feed)[0].numpy() * 2)


@pytest.mark.parametrize(
    "body",
    [
        "y = Squeeze(x)",
        f"""{ROWS} c = Equal(n, one)
            y = If<then_branch = a () => (p) {{ p = Squeeze(x, first) }},
                   else_branch = b () => (q) {{ q = Identity(x) }}>(c)""",
    ],
)
def test_a_rank_that_sizes_decide(body):
    model = parse(f"(float[n, 3] x) => (y) {{ {body} }}", **CONSTANTS)
    executable = pickle.loads(pickle.dumps(check(model, *FEEDS[2:])))
    with pytest.raises(ValueError, match=r"change the rank.*shapes="):
        executable(normal(1, 3))
    assert load(model, shapes={"x": (1, 3)}).outputs[0].shape == (3,)


@pytest.mark.parametrize("columns", [3, 0])
def test_an_axis_that_was_guessed_to_have_one_element_is_checked(columns):
    text = f"(float[n, {columns}] x) => (y) {{ row = Slice(x, first, second) y = Squeeze(row) }}"
    model = parse(text, **CONSTANTS)
    executable = check(model, {"x": normal(2, columns)})
    with pytest.raises(ValueError, match=r"change the rank.*InferenceSession"):
        executable(normal(0, columns))
    check_session(model, *({"x": normal(n, columns)} for n in (2, 3, 0)))


@pytest.mark.parametrize("level", [0, 1])
def test_a_wrong_guess_is_reported_before_the_errors_that_it_causes(level):
    text = f"""(float[n, 3] x, float[m] flat) => (y) {{ {ROWS} c = Equal(n, one)
        y = If<then_branch = a () => (p) {{ p = Identity(flat) }},
               else_branch = b () => (q) {{ q = Add(x, flat) }}>(c) }}"""
    model = parse(text, **CONSTANTS)
    executable = load(model, optimization_level=level)
    with pytest.raises(ValueError, match=r"change the rank.*InferenceSession"):
        executable(normal(1, 3), normal(5))
    with pytest.raises(ValueError, match="broadcast"):
        executable(normal(2, 3), normal(5))


def test_a_guessed_rank_is_checked_even_if_only_the_shape_is_read():
    executable = load(parse("(float[n, 3] x) => (y) { s = Squeeze(x) y = Shape(s) }"))
    assert executable(normal(2, 3))[0].numpy().tolist() == [2, 3]
    with pytest.raises(ValueError, match="InferenceSession"):
        executable(normal(1, 3))


@pytest.mark.parametrize("shape", ["2, 3", "n, 3"])
@pytest.mark.parametrize("sizes", [(6, 4), (4, 6)])
def test_a_branch_that_does_not_fit_fails_only_if_it_is_taken(shape, sizes):
    text = f"""(float[{shape}] x, bool c) => (y) {{
        y = If<then_branch = a () => (p) {{ p = Reshape(x, k) }},
               else_branch = b () => (q) {{ q = Reshape(x, m) }}>(c) }}"""
    x, fits = normal(2, 3), np.array(sizes[0] == 6)
    model = parse(text, k=[sizes[0]], m=[sizes[1]])
    executable = pickle.loads(pickle.dumps(load(model)))
    for run in executable, lambda x, c: InferenceSession(model).run(None, {"x": x, "c": c}):
        np.testing.assert_array_equal(run(x, fits)[0], x.ravel())
        with pytest.raises(ValueError, match=r"reshape.*\(4,\)"):
            run(x, np.array(~fits))


def test_a_loop_that_nothing_stops_is_refused():
    body = f"y = Loop<body = l {STEP} => (g, w) {{ g = Identity(go) w = Neg(v) }}>(, , x)"
    with pytest.raises(ValueError, match="never end"):
        load(parse(f"(float[n, 3] x) => (y) {{ {body} }}"))


@pytest.mark.parametrize("name", HUGE_WORK)
def test_huge_work_is_refused_with_the_limit(name):
    for run in RUNNERS.values():
        with pytest.raises(ValueError, match=r"the limit is \d"):
            run(name)


def test_a_sequence_as_an_output():
    executable = load(parse("(float[n, 2] x) => (y) { y = SplitToSequence<axis = 1>(x) }"))
    assert [port.name for port in executable.outputs] == ["y.0", "y.1"]
    assert_close(executable(normal(3, 2))[1], normal(3, 2)[:, 1:])


def with_functions(body, *functions):
    header = '<ir_version: 10, opset_import: ["": 18, "own": 1]>'
    own = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    text = f"{header} model (float[n, 3] x) => (float[n, 3] y) {{ {body} }}"
    return onnx.parser.parse_model("\n".join([text, *(f"{own} {f}" for f in functions)]))


def test_functions_with_attributes_and_defaults():
    model = with_functions(
        "a = own.Twice<slope = 0.5>(x) y = own.Leak(a)",
        "Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }",
        "Twice <slope> (x) => (y) { a = own.Leak<slope: float = @slope>(x) y = Add(a, a) }",
    )
    x = normal(4, 3)
    assert_close(load(model)(x)[0], np.where(x > 0, x * 2, x / 4))


def test_functions_that_never_end_are_refused():
    with pytest.raises(ValueError, match=r"own\.F calls itself"):
        load(with_functions("y = own.F(x)", "F (x) => (y) { y = own.F(x) }"))
    doubling = [f"F{i} (x) => (y) {{ a = own.F{i + 1}(x) y = own.F{i + 1}(a) }}" for i in range(28)]
    with pytest.raises(ValueError, match="expands to more than"):
        load(with_functions("y = own.F0(x)", *doubling, "F28 (x) => (y) { y = Neg(x) }"))


@pytest.mark.parametrize(
    "node",
    [
        "Range(zero, vast, one)",
        "ConstantOfShape(sides)",
        "Tile(cell, sides)",
        "Pad(cell, pads)",
        "Expand(cell, sides)",
    ],
)
def test_a_vast_constant_is_refused_at_once(node):
    sizes = {"vast": np.array(10**13), "sides": [10**6] * 2, "pads": [10**6] * 4, "cell": [[1.0]]}
    with pytest.raises(ValueError, match=r"node with output 'y'.*too large to fold"):
        load(parse(f"() => (y) {{ y = {node} }}", **CONSTANTS, **sizes))
