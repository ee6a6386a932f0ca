"""What MPSGraph's operations mean, from Apple's documentation, in NumPy.

Each is a function of the method's arguments, under the first word of its selector. Where MPSGraph
is known to abort or to go wrong, or is not documented, a function raises `Violation`. Where the
back end may discard such a result afterwards, it gives a wrong one instead.

As a program, it answers the stand-in's requests on standard input and output. Its argument
names an operation that then gives wrong results, for testing what finds them.
"""

import math
import signal
import struct
import sys
import traceback

import ml_dtypes
import msgpack
import numpy as np

TYPES = {
    0x80000008: np.dtype(bool),
    0x10000010: np.dtype("float16"),
    0x10000020: np.dtype("float32"),
    0x90000010: np.dtype(ml_dtypes.bfloat16),
    4: np.dtype(ml_dtypes.uint4),
    0x11000040: np.dtype("complex64"),
    **{bits: np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{0x20000000 + bits: np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
}
CODES = {dtype: code for code, dtype in TYPES.items()}
BOOL, INTEGER, FLOAT, COMPLEX = "b", "iu", "fV", "c"  # NumPy's kinds, where V is bfloat16.
REAL = INTEGER + FLOAT
PLAIN = BOOL + REAL
JUNK = 77

OPERATIONS = {}
MACHINE = {"family": 8}  # The GPU family of the program that is running.


class Violation(Exception):
    pass


def expect(holds, what):
    if not holds:
        raise Violation(what)


def alike(kinds, *tensors):
    """MPSGraph does not promote. Gives the tensors, with floats in double precision."""
    types = {x.dtype for x in tensors}
    expect(np.dtype("uint4") not in types, "4-bit operands")
    expect(len(types) == 1 and tensors[0].dtype.kind in kinds, f"operands of types {types}")
    return [x.astype("float64") if x.dtype.kind in FLOAT else x for x in tensors]


def operation(name, kinds=None, tensors=1, gives=None):
    """Registers a function whose first arguments are tensors of one type, as its results are."""

    def register(function):
        def run(*arguments):
            results = function(*alike(kinds, *arguments[:tensors]), *arguments[tensors:])
            expect(not name.startswith("bitwise") or arguments[0].itemsize < 8, "64-bit operands")
            dtype = gives or arguments[0].dtype
            return [y.astype(dtype) for y in (results if isinstance(results, list) else [results])]

        OPERATIONS[name] = run if kinds else function
        return function

    return register


# Elementwise operations


def shift(function):
    def run(x, count):
        expect(((count >= 0) & (count < 8 * x.itemsize)).all(), "a shift beyond the width")
        expect(function is np.left_shift or (x >= 0).all(), "a right shift of a negative number")
        return function(x, count)

    return run


def modulo(a, b):
    return np.where(np.isfinite(a) & np.isfinite(b) & (a >= 0) & (b > 0), np.fmod(a, b), JUNK)


UNARY = {
    PLAIN + COMPLEX: {"identity": np.copy},
    BOOL: {"not": np.logical_not},
    INTEGER: {"bitwiseNOT": np.invert},
    "i" + FLOAT: {"absolute": np.abs},
    FLOAT: {
        **{
            name: getattr(np, name)
            for name in ["negative", "floor", "ceil", "rint", "sin", "cos", "tan"]
        },
        **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh")},
        **{f"a{f}": getattr(np, f"arc{f}") for f in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
        "truncate": np.trunc,
        "squareRoot": np.sqrt,
        "exponent": np.exp,
        "logarithm": np.log,
        "logarithmBase2": np.log2,
        "logarithmBase10": np.log10,
        "erf": np.vectorize(math.erf),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    },
}
BINARY = {
    BOOL: {"logicalAND": np.logical_and, "logicalOR": np.logical_or, "logicalXOR": np.logical_xor},
    INTEGER: {
        "bitwiseAND": np.bitwise_and,
        "bitwiseOR": np.bitwise_or,
        "bitwiseXOR": np.bitwise_xor,
        "bitwiseLeftShift": shift(np.left_shift),
        "bitwiseRightShift": shift(np.right_shift),
    },
    REAL: {"addition": np.add, "subtraction": np.subtract, "maximum": np.fmax, "minimum": np.fmin},
    REAL + COMPLEX: {"multiplication": np.multiply},
    FLOAT: {
        "division": np.divide,
        "modulo": modulo,
        "power": np.power,
        "atan2": np.arctan2,
        "maximumWithNaNPropagation": np.maximum,
        "minimumWithNaNPropagation": np.minimum,
    },
}
COMPARISONS = {
    "equal": np.equal,
    "notEqual": np.not_equal,
    "lessThan": np.less,
    "lessThanOrEqualTo": np.less_equal,
}
for table, suffix, count in (UNARY, "WithTensor", 1), (BINARY, "WithPrimaryTensor", 2):
    for kinds, functions in table.items():
        for name, function in functions.items():
            operation(name + suffix, kinds, count)(function)
for name, function in COMPARISONS.items():
    operation(f"{name}WithPrimaryTensor", REAL, 2, gives=bool)(function)
operation("isNaNWithTensor", FLOAT, gives=bool)(np.isnan)
operation("realPartOfTensor", COMPLEX, gives="float32")(np.real)
operation("imaginaryPartOfTensor", COMPLEX, gives="float32")(np.imag)


@operation("complexTensorWithRealTensor")
def make_complex(real, imaginary):
    expect(real.dtype == imaginary.dtype == "float32", "complex parts that are not float32")
    return np.stack([real, imaginary], -1).view("complex64")[..., 0]


@operation("selectWithPredicateTensor")
def select(predicate, a, b):
    alike(BOOL, predicate), alike(PLAIN, a, b)
    return np.where(predicate, a, b)


@operation("castTensor")
def cast(x, code):
    (wide,), dtype = alike(PLAIN, x), TYPES[code]
    expect(dtype.kind in REAL, f"a cast to {dtype}")
    if x.dtype.kind in FLOAT and dtype.kind in INTEGER:
        limits = np.iinfo(dtype)
        expect(((wide >= limits.min) & (wide < limits.max + 1)).all(), "a cast out of range")
    return wide.astype(dtype)


@operation("reinterpretCastTensor")
def reinterpret(x, code):
    alike(REAL, x)
    return np.ascontiguousarray(x).view(TYPES[code])


# Making and moving elements


@operation("constantWithData")
def constant(data, shape, code):
    if TYPES[code] != "uint4":
        return np.frombuffer(data, TYPES[code]).reshape(shape)
    pairs = np.frombuffer(data, "uint8")
    return np.stack([pairs & 15, pairs >> 4], -1).astype("uint4").reshape(shape)


@operation("constantWithScalar")
def scalar(value, code):
    expect(TYPES[code].name in ("uint4", "uint8"), "a type that a double may not hold")
    return np.array([int(value)]).astype(TYPES[code])


@operation("coordinateAlongAxis")
def coordinates(axis, shape):
    return np.indices(shape, "int32")[axis]


def moving(name, kinds=PLAIN):
    def register(function):
        def run(x, *arguments):
            expect(x.dtype.kind in kinds, f"an operand of type {x.dtype}")
            return function(x, *arguments)

        return operation(name)(run)

    return register


moving("reshapeTensor", PLAIN + COMPLEX)(np.reshape)
moving("transposeTensor", PLAIN + COMPLEX)(np.transpose)
moving("broadcastTensor")(np.broadcast_to)
moving("reverseTensor")(np.flip)


@moving("sliceTensor")
def strided_slice(x, starts, ends, strides):
    for start, end, stride, size in zip(starts, ends, strides, x.shape, strict=True):
        expect(0 <= start < end <= size and stride > 0, "a slice out of range")
    return x[tuple(map(slice, starts, ends, strides))]


@operation("concatTensors")
def concat(parts, axis):
    alike(PLAIN, *parts)
    return np.concatenate(parts, axis)


def positions(indices, size):
    expect(indices.dtype in ("int32", "int64"), f"indices of type {indices.dtype}")
    expect(((indices >= 0) & (indices < size)).all(), "an index out of range, which passes unseen")
    return indices


def through_float32(x):
    """What gathers and scatters do to integers."""
    return x.astype("float32").astype(x.dtype) if x.dtype.kind in INTEGER else x


def same_but(axis, a, b):
    expect(np.array_equal(np.delete(a.shape, axis), np.delete(b.shape, axis)), "shapes that differ")


@moving("gatherWithUpdatesTensor")
def gather(x, indices, axis, batch_dimensions):
    expect(batch_dimensions == 0, "batch dimensions")
    return through_float32(np.take(x, positions(indices, x.shape[axis]), axis))


@operation("gatherAlongAxis")
def gather_along(axis, x, indices):
    alike(PLAIN, x), same_but(axis, x, indices)
    return through_float32(np.take_along_axis(x, positions(indices, x.shape[axis]), axis))


@operation("scatterAlongAxis")
def scatter_along(axis, x, updates, indices, mode):
    y, updates = (np.array(z) for z in alike(REAL, x, updates))
    expect(x.dtype in ("int32", "float32"), f"a scatter of {x.dtype}")
    expect(updates.shape == indices.shape, "updates and indices of different shapes")
    same_but(axis, x, indices)
    where = list(np.indices(indices.shape))
    where[axis] = positions(indices, x.shape[axis])
    {0: np.add, 2: np.multiply, 4: np.fmin, 5: np.fmax}[mode].at(y, tuple(where), updates)
    return through_float32(y.astype(x.dtype))


# Reductions, scans and sorts


def along(name, kinds, function):
    def run(x, axis, *more):
        expect(x.ndim <= 4, "a rank above 4")
        expect(x.dtype in ("int32", "int64", "float32"), f"an operand of type {x.dtype}")
        (wide,) = alike(kinds, x)
        # A GPU adds in a tree, so its sums are nearly exact. Its products overflow as float32's do.
        return function(x if "Product" in name else wide, axis, *more).astype(x.dtype)

    operation(name)(run)


def reduction(function):
    return lambda x, axis: function.reduce(x, axis, keepdims=True)


FOLDS = {"Sum": np.add, "Product": np.multiply, "Minimum": np.fmin, "Maximum": np.fmax}
for name, function in FOLDS.items():
    along(f"reduction{name}WithTensor", REAL, reduction(function))
    along(f"cumulative{name}WithTensor", REAL, function.accumulate)
along("reductionMinimumPropagateNaNWithTensor", FLOAT, reduction(np.minimum))
along("reductionMaximumPropagateNaNWithTensor", FLOAT, reduction(np.maximum))
along("meanOfTensor", FLOAT, lambda x, axes: x.mean(tuple(axes), keepdims=True))


@operation("varianceOfTensor", FLOAT, 2)
def variance(x, mean, axes):
    expect(x.ndim <= 4, "a rank above 4")
    return np.square(x - mean).mean(tuple(axes), keepdims=True)


@operation("argSortWithTensor", REAL, gives="int32")
def argsort(x, axis, descending):
    expect(x.dtype == "int32", "keys of 64 bits, or that may hold NaN")
    expect(axis == x.ndim - 1 and not descending, "a sort that is not rising, along the last axis")
    return np.argsort(x, axis, kind="stable")


# Products and layers


@operation("dequantizeTensor")
def dequantize(codes, scales, zero_point, code):
    expect(codes.dtype.name in ("uint4", "uint8"), f"codes of type {codes.dtype}")
    expect(zero_point.dtype == codes.dtype and scales.dtype == TYPES[code], "mixed types")
    expect(codes.ndim == scales.ndim == 2 and len(codes) == len(scales), "unusual shapes")
    steps = codes.astype("float64") - zero_point.astype("float64")
    group = codes.shape[1] // scales.shape[1]
    return (steps * np.repeat(*alike(FLOAT, scales), group, axis=1)).astype(scales.dtype)


@operation("matrixMultiplicationWithPrimaryTensor")
def matmul(a, b):
    wide_a, wide_b = alike(FLOAT, a, b)  # Complex products are wrong beyond an inner size of 2048.
    expect(2 <= a.ndim == b.ndim <= 4, "matrices of other ranks")
    expect(a.ndim == 2 or a.itemsize > 2, "a half product above rank 2, which an M5 gets wrong")
    overreads = a.shape[-1] >= 32767 and min(a.shape[-2], b.shape[-1]) >= 16
    expect(not overreads or MACHINE["family"] >= 9, "an inner size of 32767 on an M1 or M2")
    return (wide_a @ wide_b).astype(a.dtype)


@operation("softMaxWithTensor", FLOAT)
def softmax(x, axis):
    expect(x.ndim <= 4, "a rank above 4")
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@operation("scaledDotProductAttentionWithQueryTensor")
def attention(query, key, value, mask, scale):
    q, k, v, *added = alike(FLOAT, *(x for x in (query, key, value, mask) if x is not None))
    expect(q.ndim == 4 and k.shape == v.shape and q.shape[:2] == k.shape[:2], "unusual shapes")
    expect(query.itemsize == 2, "float32, which has given NaN and leaked")
    scores = scale * matmul(q, k.mT)
    for x in added:
        expect((x.max(-1) != -np.inf).all(), "a row that is hidden whole")
        scores += x
    return matmul(softmax(scores, 3), v).astype(query.dtype)


@operation("normalizationWithTensor")
def normalize(x, mean, variance, gamma, beta, epsilon):
    gamma = np.ones(1, x.dtype) if gamma is None else gamma
    beta = np.zeros(1, x.dtype) if beta is None else beta
    wide, mean, variance, gamma, beta = alike(FLOAT, x, mean, variance, gamma, beta)
    return ((wide - mean) / np.sqrt(variance + epsilon) * gamma + beta).astype(x.dtype)


@operation("fastFourierTransformWithTensor", COMPLEX)
def fft(x, axes, options):
    expect(min(axes) >= x.ndim - 4 and options.get("scalingMode", 0) == 0, "other options")
    if options.get("inverse"):
        return np.fft.ifftn(x.astype(complex), axes=axes, norm="forward")
    return np.fft.fftn(x.astype(complex), axes=axes)


def activation(options, name, default):
    return [np.copy, lambda x: np.maximum(x, 0), np.tanh, UNARY[FLOAT]["sigmoid"]][
        options.get(name, default)
    ]


@operation("singleGateRNNWithSourceTensor", FLOAT, 3)
def rnn(source, weight, h, options):
    expect(set(options) <= {"activation"}, "other options")
    return np.stack([h := activation(options, "activation", 1)(x + h @ weight.T) for x in source])


@operation("LSTMWithSourceTensor", FLOAT, 4)
def lstm(source, weight, h, c, options):
    expect(all("ctivation" in name or name == "produceCell" for name in options), "other options")
    gates = {"input": 3, "forget": 3, "cell": 2, "output": 3}
    functions = [activation(options, f"{name}GateActivation", n) for name, n in gates.items()]
    states = []
    for x in source:
        i, f, z, o = map(lambda g, y: g(y), functions, np.split(x + h @ weight.T, 4, -1))
        c = f * c + i * z
        h = o * activation(options, "activation", 2)(c)
        states.append((h, c))
    return list(np.stack(states, 1))[: 1 + options.get("produceCell", 0)]


# Windows


class Window:
    """A descriptor's geometry over an input of some shape."""

    def __init__(self, options, shape, kernel):
        layouts = options["dataLayout"], options.get("weightsLayout", 2), options["paddingStyle"]
        expect(layouts == ((0, 2, 0) if len(shape) == 4 else (7, 9, 0)), "another layout")
        expect("groups" not in options or max(kernel) < 256, "a convolution with a side of 256")
        axes = [("Z", "Front", "Back"), ("Y", "Top", "Bottom"), ("X", "Left", "Right")]
        axes = axes[-len(kernel) :]
        self.pads = [(0, 0)] * 2
        self.pads += [(options[f"padding{a}"], options[f"padding{b}"]) for _, a, b in axes]
        self.padded = [size + sum(pad) for size, pad in zip(shape, self.pads, strict=True)]
        steps = [(options[f"strideIn{x}"], options[f"dilationRateIn{x}"]) for x, _, _ in axes]
        # For each axis: the cells of the input itself that lie beyond the last window.
        self.unread = [
            (n - (k - 1) * d - 1) % s - after
            for n, k, (s, d), (_, after) in zip(
                self.padded[2:], kernel, steps, self.pads[2:], strict=True
            )
        ]
        self.taps = {}  # For each cell of the kernel: what it meets of the padded input.
        for tap in np.ndindex(*kernel):
            parts = zip(tap, kernel, steps, self.padded[2:], strict=True)
            reach = (slice(i * d, n - (k - 1 - i) * d, s) for i, k, (s, d), n in parts)
            self.taps[(..., *tap)] = (..., *reach)

    def cells(self, x, fill=0):
        padded = np.pad(x, self.pads, constant_values=fill)
        return {tap: padded[reach] for tap, reach in self.taps.items()}


def grouped(subscripts, options, a, b):
    """An einsum in which each g, with the letter after it, is one axis of channels."""
    groups = options["groups"]

    def split(x, letters):
        i = letters.index("g")
        return x.reshape(*x.shape[:i], groups, -1, *x.shape[i + 1 :])

    first, second, result = subscripts.replace("->", ",").split(",")
    y, i = (
        np.einsum(subscripts, split(a, first), split(b, second), optimize=True),
        result.index("g"),
    )
    y = y.reshape(*y.shape[:i], -1, *y.shape[i + 2 :])
    expect(max(y.shape) <= 65536, "a convolution with an axis beyond 65536")
    return y


@operation("convolution2DWithSourceTensor", FLOAT, 2)
@operation("convolution3DWithSourceTensor", FLOAT, 2)
def convolve(x, w, options):
    expect(x.ndim == 4 or options["groups"] == 1, "groups in three dimensions")
    cells = Window(options, x.shape, w.shape[2:]).cells(x)
    return sum(grouped("ngi...,goi->ngo...", options, y, w[tap]) for tap, y in cells.items())


@operation("convolution2DDataGradientWithIncomingGradientTensor", FLOAT, 2)
def data_gradient(g, w, shape, options):
    window = Window(options, shape, w.shape[2:])
    is_depthwise = g.shape[1] == options["groups"]
    expect(not is_depthwise or max(window.unread) <= 0, "more output padding than padding")
    padded = np.zeros(window.padded)
    for tap, reach in window.taps.items():
        expect(padded[reach].shape[2:] == g.shape[2:], "a gradient of another shape")
        padded[reach] += grouped("ngohw,goi->ngihw", options, g, w[tap])
    return padded[tuple(slice(a, a + n) for (a, _), n in zip(window.pads, shape, strict=True))]


@operation("convolution2DWeightsGradientWithIncomingGradientTensor", FLOAT, 2)
def weights_gradient(g, x, shape, options):
    result = np.zeros(shape)
    for tap, y in Window(options, x.shape, shape[2:]).cells(x).items():
        result[tap] = grouped("ngohw,ngihw->goi", options, g, y)
    return result


def pooled(x, options, fill):
    expect(x.ndim == 4 and "ceilMode" not in options, "another rank or mode")
    expect("includeZeroPadToAverage" not in options, "padding that counts")
    window = Window(options, x.shape, (options["kernelHeight"], options["kernelWidth"]))
    counts = sum(window.cells(np.ones(x.shape)).values())
    expect(counts.all(), "a window with nothing but padding")
    return np.stack(list(window.cells(x, fill).values())), counts


@operation("maxPooling2DWithSourceTensor", FLOAT)
def max_pool(x, options):
    return np.fmax.reduce(pooled(x, options, -np.inf)[0])


@operation("avgPooling2DWithSourceTensor", FLOAT)
def avg_pool(x, options):
    cells, counts = pooled(x, options, 0)
    return cells.sum(0) / counts


def bilinear(x, rows, columns):
    """Reads images at points of shape (N, H, W), with zeros outside."""
    total, batch = 0, np.arange(len(x))[:, None, None]
    for i in np.floor(rows), np.floor(rows) + 1:
        for j in np.floor(columns), np.floor(columns) + 1:
            inside = (i >= 0) & (i < x.shape[2]) & (j >= 0) & (j < x.shape[3])
            pixels = x[batch, :, (i * inside).astype(int), (j * inside).astype(int)]
            weights = (1 - abs(rows - i)) * (1 - abs(columns - j))
            total = total + np.where(inside[..., None], pixels * weights[..., None], 0)
    return np.moveaxis(total, -1, 1)


@operation("resizeBilinearWithTensor", FLOAT)
def resize(x, sizes, center, corners, layout):
    expect(x.ndim == 4 and layout == 0 and center, "other options")

    def sources(old, new):
        expect(not corners or min(old, new) > 1, "corners of a single pixel")
        i = np.arange(new)
        return (
            i * (old - 1) / (new - 1) if corners else ((i + 0.5) * old / new - 0.5).clip(0, old - 1)
        )

    rows, columns = np.meshgrid(*map(sources, x.shape[2:], sizes), indexing="ij")
    return bilinear(x, rows[None], columns[None])


@operation("sampleGridWithSourceTensor", FLOAT, 2)
def sample_grid(x, grid, layout, normalized, relative, corners, padding, mode, fill):
    expect(
        (layout, normalized, relative, padding, mode, fill) == (0, 1, 0, 0, 1, 0), "other options"
    )
    expect((abs(grid) < 1e6).all(), "a point that is no number, or very far")
    sizes = np.array([x.shape[3], x.shape[2]])
    points = (grid + 1) / 2 * (sizes - 1) if corners else ((grid + 1) * sizes - 1) / 2
    return bilinear(x, points[..., 1], points[..., 0])


# Control flow


def single(x, dtype):
    expect(x.size == 1 and x.dtype == dtype, f"a control value of type {x.dtype}{x.shape}")
    return x.item()


@operation("ifWithPredicateTensor")
def branch(predicate, then, otherwise):
    return then([]) if single(predicate, bool) else otherwise([])


# Programs


def check_tensor(x):
    expect(x.dtype in CODES, f"a tensor of type {x.dtype}")
    expect(1 <= x.ndim <= 16, f"a tensor of rank {x.ndim}")
    expect(0 < x.size < 2**31 and x.nbytes < 2**32, f"a tensor of shape {x.shape}")
    return x


def check_patterns(operations, tensors):
    """What MPSGraph's compiler does to neighbouring operations."""
    producers = {x["tensor"]: (name, given) for name, given, results in operations for x in results}

    def source(x, name):
        """The first operand of the operation `name`, if that gives `x`."""
        found, given = producers.get(x and x["tensor"], (None, None))
        return given[0] if found == name else None

    for name, given, _ in operations:
        x = given[0]
        if name == "matrixMultiplicationWithPrimaryTensor" and tensors[x["tensor"]].ndim == 2:
            while x := source(x, "reshapeTensor"):
                shape = tensors[x["tensor"]].shape
                expect(len(shape) < 5 or shape.count(1) < 2, f"a product that flattens {shape}")
        if name == "softMaxWithTensor" and tensors[x["tensor"]].dtype == "float32":
            scaled = source(x, "additionWithPrimaryTensor") or x
            product = source(scaled, "multiplicationWithPrimaryTensor")
            is_attention = source(product, "matrixMultiplicationWithPrimaryTensor")
            expect(not is_attention, "float32 attention, which MPSGraph would recognise")


def run(block, arguments, outer=None):
    """The targets of a program, or of a block within the tensors `outer`."""
    tensors = dict(outer or {})
    tensors.update(zip((x["tensor"] for x in block["feeds"]), arguments, strict=True))

    def resolve(item):
        if isinstance(item, list):
            return [resolve(part) for part in item]
        if isinstance(item, dict) and "tensor" in item:
            expect(item["tensor"] in tensors, "a tensor that is not fed, or is outside its block")
            return tensors[item["tensor"]]
        if isinstance(item, dict) and "operations" in item:
            return lambda given: run(item, given, tensors)
        return item

    for name, given, results in block["operations"]:
        try:
            if name == "placeholderWithShape":
                (x,) = resolve(results)
                expect(outer is None and given == [list(x.shape), CODES[x.dtype]], "another feed")
                continue
            expect(name in OPERATIONS, "an operation that is not modelled")
            found = OPERATIONS[name](*resolve(given))
        except Violation as error:
            raise Violation(f"{name}: {error}") from None
        found = map(check_tensor, found if isinstance(found, list) else [found])
        tensors.update(zip((x["tensor"] for x in results), found, strict=True))
    check_patterns(block["operations"], tensors)
    targets = [x["tensor"] for x in block["targets"]]
    expect(len(set(targets)) == len(targets), "a target that repeats")
    expect(not any(x in block["feeds"] for x in block["targets"]), "a target that is a feed")
    return resolve(block["targets"])


def answer(program, inputs):
    MACHINE["family"] = program["family"]
    fed = [{"dataType": x["dataType"], "shape": x["shape"]} for x in inputs]
    expect(fed == program["types"], f"{fed} was fed for {program['types']}")
    arrays = [check_tensor(constant(x["bytes"], x["shape"], x["dataType"])) for x in inputs]
    return [
        {"dataType": CODES[y.dtype], "shape": y.shape, "bytes": y.tobytes()}
        for y in run(program, arrays)
    ]


def serve(source, target):
    def receive():
        header = source.read(8) or sys.exit()
        return msgpack.unpackb(source.read(*struct.unpack("Q", header)))

    while True:
        request = receive(), receive()
        try:
            reply = msgpack.packb(answer(*request))
        except Exception:  # MPSGraph would have ended the process.
            reply = msgpack.packb(traceback.format_exc(limit=-2))
        target.write(struct.pack("Q", len(reply)) + reply)
        target.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    np.seterr(all="ignore")
    for broken in sys.argv[1:]:
        OPERATIONS[broken] = lambda x: x
    serve(sys.stdin.buffer, sys.stdout.buffer)
