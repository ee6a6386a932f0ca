"""The options of convolution, pooling and their relatives, against PyTorch and plain loops."""

import math

import einops
import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample
from with_torch import by_torch, check_torch


def unit(*shape, dtype="float32"):
    return sample(shape, dtype, -1, 1)


def arranged(x, standard, layout):
    """x in another layout, without the axes that it leaves out."""
    source = " ".join(letter if letter in layout else "1" for letter in standard)
    return einops.rearrange(x, f"{source} -> {' '.join(layout)}")


def windows(x, kernel, stride, dilation):
    """(..., positions..., kernel...) over the last axes."""
    spans = [(k - 1) * dilation + 1 for k in kernel]
    cells = np.lib.stride_tricks.sliding_window_view(x, spans, range(-len(kernel), 0))
    steps = [stride] * len(kernel) + [dilation] * len(kernel)
    return cells[(..., *(slice(None, None, step) for step in steps))]


# With sizes (6, 7), kernel (3, 4) and stride 2, as pads (top, bottom, left, right).
@pytest.mark.parametrize(
    ("options", "pads"),
    [
        ({"padding": "valid"}, (0, 0, 0, 0)),
        ({"padding": "same"}, (0, 1, 1, 2)),
        ({"padding": "same_lower"}, (1, 0, 2, 1)),
        ({"padding": [(2, 0), (1, 3)]}, (2, 0, 1, 3)),
        ({"offset": (1, -3)}, (-1, 2, 3, 0)),
    ],
)
def test_padding_styles(options, pads):
    x, weight, bias = unit(2, 3, 6, 7), unit(4, 3, 3, 4), unit(4)

    def padded(torch, x, value=0):
        return torch.nn.functional.pad(x, pads[2:] + pads[:2], value=value)

    want = by_torch(lambda torch, x, *w: torch.conv2d(padded(torch, x), *w, 2))
    check(
        lambda xp, *x: xp.nn.conv2d(*x, 2, **options), x, weight, bias, want=want, dtype="float32"
    )
    if "padding" in options:
        want = by_torch(lambda torch, x: torch.max_pool2d(padded(torch, x, -9), (3, 4), 2))
        check(
            lambda xp, x: xp.nn.max_pool2d(x, (3, 4), 2, **options), x, want=want, dtype="float32"
        )


@pytest.mark.parametrize(
    ("layout", "weight_layout"),
    [
        ("nchw", "hwio"),
        ("nhwc", "oihw"),
        ("chw", "oihw"),
        ("hwc", "hwio"),
        ("hw", "hw"),
        ("ncdhw", "dhwio"),
        ("ndhwc", "oidhw"),
        ("nwc", "wio"),
    ],
)
def test_layouts(layout, weight_layout):
    space = "".join(letter for letter in layout if letter in "dhw")
    rank, channels = len(space), 2 if "c" in layout else 1
    x = unit(2 if "n" in layout else 1, channels, *(5, 4, 6)[:rank])
    weight = unit(channels, channels, *(2, 3, 2)[:rank])
    for name, leading in ("conv", "oi"), ("conv_transpose", "io"), ("avg_pool", None):
        name += f"{rank}d"
        options = {"layout": layout} | ({"weight_layout": weight_layout} if leading else {})
        operand = arranged(weight, leading + space, weight_layout) if leading else 2
        reference = by_torch(
            lambda torch, x, w: getattr(torch.nn.functional, name)(x, w if leading else 2)
        )
        check(
            lambda xp, x: getattr(xp.nn, name)(x, operand, **options),
            arranged(x, "nc" + space, layout),
            want=arranged(reference(x, weight), "nc" + space, layout),
            dtype="float32",
        )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_transposed_and_depthwise(rank):
    x, weight, bias = unit(2, 4, *(4, 3, 2)[:rank]), unit(4, 3, *(3,) * rank), unit(6)
    options = {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2, "dilation": 2}
    check_torch(f"conv_transpose{rank}d", x, weight, bias, **options)

    weight = unit(3, 4, *(2,) * rank)
    grouped = einops.rearrange(weight, "m c ... -> (c m) 1 ...")
    want = by_torch(lambda torch, *x: getattr(torch, f"conv{rank}d")(*x, None, 2, 1, 1, 4))
    check(
        lambda xp, x: getattr(xp.nn, f"depthwise_conv{rank}d")(x, weight, None, 2, 1),
        x,
        want=want(x, grouped),
        dtype="float32",
    )


@pytest.mark.parametrize("padding", ["same", "same_lower", "valid", 1])
@pytest.mark.parametrize("size", [7, 8])
def test_a_transposed_convolution_is_the_adjoint(padding, size):
    weight, options = unit(1, 1, 4, dtype="float64"), {"stride": 2, "padding": padding}
    matrix = al.nn.conv1d(np.eye(size)[:, None], weight, **options).numpy()[:, 0]
    y = unit(2, 1, matrix.shape[1], dtype="float64")
    if size % 2 or padding in ("valid", 1):
        options["output_size"] = size
    check(lambda xp, y: xp.nn.conv_transpose1d(y, weight, **options), y, want=y @ matrix.T)


def test_depthwise_with_channels_anywhere():
    x, weight = unit(2, 4, 3, 5, 4), unit(2, 3, 2, 3)
    want = np.einsum("ncdhwijk,icjk->ndchw", windows(x.swapaxes(1, 2), (2, 2, 3), 1, 1), weight)
    options = {"layout": "ndchw", "weight_layout": "dihw"}
    check(lambda xp, x: xp.nn.depthwise_conv3d(x, weight, **options), x, want=want, tolerance=8)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling_against_torch(rank):
    x = unit(2, 3, *(7, 6, 5)[:rank])
    check_torch(f"lp_pool{rank}d", x, options=[2, 3, 2])
    check_torch(f"lp_pool{rank}d", abs(x), options=[3, 2])

    def pool(nn, x):
        return getattr(nn, f"max_pool{rank}d")(x, 3, 2, 1, 2, True, return_indices=True)

    ties = np.where(x > 0, np.round(x), -np.inf).astype("float32")
    values, indices = by_torch(lambda torch, x: pool(torch.nn.functional, x))(ties)
    check(lambda xp, x: pool(xp.nn, x), ties, want=(values.astype("float32"), indices))


@pytest.mark.parametrize("leading", [(), (2,), (2, 3)])
def test_pooling_in_four_dimensions(leading):
    x, kernel, axes = unit(*leading, 4, 3, 5, 4), (2, 1, 3, 2), (-4, -3, -2, -1)
    padded = np.pad(x, [(0, 0)] * len(leading) + [(1, 0)] * 4, constant_values=np.nan)
    cells = windows(padded, kernel, 2, 1)[..., 1:, :, :, :, :, :, :]
    pads = [(1, 0), (1, 0), (1, 0), (1, 0)]

    def case(xp, x):
        results = (
            xp.nn.max_pool4d(x, kernel, 2, pads),
            xp.nn.avg_pool4d(x, kernel, 2, pads),
            xp.nn.avg_pool4d(x, kernel, 2, pads, count_include_pad=False),
            xp.nn.lp_pool4d(x, 2, kernel, 2, padding=pads),
        )
        return tuple(y[..., 1:, :, :] for y in results)  # The first windows are all padding.

    total, norm = np.nansum(cells, axes), np.nansum(cells**2, axes) ** 0.5
    check(case, x, want=(np.nanmax(cells, axes), total / 12, np.nanmean(cells, axes), norm))


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", ["global", "local"])
def test_returned_indices(kind, count):
    for name, x, kernel, options in (
        ("max_pool2d", unit(2, 6, 7, 3), (1, 2, 3, 1), {"kernel_size": (2, 3), "layout": "nhwc"}),
        ("max_pool4d", unit(3, 4, 5, 6), (2, 2, 3, 2), {"kernel_size": (2, 2, 3, 2)}),
    ):
        slides = np.array(kernel) > 1
        padded = np.pad(x, np.stack([slides, slides], 1).astype(int), constant_values=-9)
        cells = windows(padded, kernel, 1, 2)
        flat = cells.reshape(*cells.shape[:4], -1)
        place, bounds = np.array(np.unravel_index(flat.argmax(-1), kernel)), kernel
        if kind == "global":
            place = place * 2 + np.indices(flat.shape[:4]) - slides.reshape(4, 1, 1, 1, 1)
            bounds = x.shape
        options |= {"stride": 1, "padding": 1, "dilation": 2, "return_indices": f"{kind}{count}d"}
        want = flat.max(-1), np.ravel_multi_index(place[-count:], bounds[-count:])
        check(lambda xp, x: getattr(xp.nn, name)(x, **options), x, want=want)


@pytest.mark.parametrize("reduce", ["sum", "prod", "amin", "amax", "argmin", "argmax"])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_stencil(reduce, mode):
    for shapes in ((2, 5, 6), (2, 3)), ((3, 4, 3, 4), (2, 1, 2, 2)), ((2, 70), (33,)):
        x, weight = (unit(*shape) for shape in shapes)
        width = [(0, 0)] * (x.ndim - weight.ndim) + [(1, 1)] * weight.ndim
        fill = {"constant_values": 0.25} if mode == "constant" else {}
        terms = windows(np.pad(x, width, mode, **fill), weight.shape, 2, 2) * weight
        check(
            lambda xp, x, w: xp.nn.stencil(x, w, 2, 1, 2, reduce=reduce, mode=mode, **fill),
            x,
            weight,
            want=getattr(np, reduce)(terms.reshape(*terms.shape[: x.ndim], -1), -1),
        )


def test_stencil_with_an_offset():
    x = np.arange(5.0)
    for offset in -7, 0, 1, 6:
        check(
            lambda xp, x: xp.nn.stencil(x, np.array([1.0, 10]), offset=offset, mode="wrap"),
            x,
            want=np.roll(x, -offset) + 10 * np.roll(x, -offset - 1),
        )


def test_unfold_and_fold():
    x, options = unit(2, 3, 6, 7), {"dilation": (1, 2), "padding": (1, 2), "stride": (2, 1)}
    columns = unit(2, 18, 28)
    check_torch("unfold", x, options=[(2, 3)], **options)
    check_torch("fold", columns, options=[(6, 7), (2, 3)], **options)
    check(
        lambda xp, x: xp.nn.unfold(x, (2, 3), layout="nhwc", **options),
        x.transpose(0, 2, 3, 1),
        want=al.nn.unfold(x, (2, 3), **options).numpy().mT,
    )
    check(
        lambda xp, x: xp.nn.fold(x, (6, 7), (2, 3), layout="hwc", **options),
        columns[0].T,
        want=al.nn.fold(columns, (6, 7), (2, 3), **options).numpy()[0].transpose(1, 2, 0),
    )


@pytest.mark.parametrize(
    ("message", "case"),
    [
        ("'same' or 'same_lower'", lambda nn, x, w: nn.conv2d(x, w, padding="full")),
        ("at least 0", lambda nn, x, w: nn.conv2d(x, w, padding=-1)),
        ("at least 1", lambda nn, x, w: nn.conv2d(x, w, stride=0, padding="same")),
        ("either", lambda nn, x, w: nn.conv2d(x, w, padding=1, offset=1)),
        ("letters of 'nchw'", lambda nn, x, w: nn.conv2d(x, w, layout="nhhc")),
        ("letters of 'oihw'", lambda nn, x, w: nn.conv2d(x, w, weight_layout="nchw")),
        ("rank 3", lambda nn, x, w: nn.conv2d(x, w, layout="hwc")),
        ("bias|reshape", lambda nn, x, w: nn.conv2d(x, w, w[0, 0, 0])),
        ("size|output_padding", lambda nn, x, w: nn.conv_transpose2d(x, w, output_size=99)),
        ("'indices'", lambda nn, x, w: nn.max_pool2d(x, 2, return_indices="global5d")),
        ("norm", lambda nn, x, w: nn.lp_pool2d(x, math.inf, 2)),
        ("'reduce'", lambda nn, x, w: nn.stencil(x, w, reduce="mean")),
        ("fit", lambda nn, x, w: nn.unfold(x, 9)),
        ("columns|expected shape", lambda nn, x, w: nn.fold(x[0], 4, 2)),
    ],
)
def test_refusals(message, case):
    x, weight = unit(1, 2, 5, 5), unit(2, 2, 3, 3)
    check_error(ValueError, lambda xp, *x: case(xp.nn, *x), x, weight, match=message)


@pytest.mark.parametrize(
    "case",
    [
        lambda x, w: al.nn.conv2d(x, w, None, 2, "same", layout="nhwc", weight_layout="hwoi"),
        lambda x, w: al.nn.conv_transpose2d(x, w, None, 2, "same"),
        lambda x, w: al.nn.depthwise_conv2d(x, al.reshape(w, (2, 2, 2, 2)), offset=-1),
        lambda x, w: al.nn.stencil(x, w[0], padding=1, reduce="amax", mode="symmetric"),
        lambda x, w: al.nn.lp_pool2d(x, 2, 2, ceil_mode=True) + al.nn.max_pool4d(w, 2),
        lambda x, w: al.nn.fold(al.nn.unfold(x, 2) * w[0, 0, 0, 0], (3, 2), 2),
    ],
)
def test_gradients(case):
    check_gradient(case, unit(1, 2, 3, 2, dtype="float64"), unit(2, 2, 2, 2, dtype="float64"))


def test_the_gradient_of_a_norm_of_zeros_is_zero():
    assert not al.any(al.grad(lambda x: al.sum(al.nn.lp_pool1d(x, 2, 2)))(al.zeros((1, 1, 4))))
