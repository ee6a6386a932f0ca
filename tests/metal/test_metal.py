"""The Metal back end, on a Mac or against the stand-in. The shared harness runs there too."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import alnico as al
import alnico.onnx
import stand_in
from _networks import images, minilm_path, resnet50_path, tokens
from alnico import nn
from harness import check, check_error, sample
from with_torch import by_torch, check_torch

pytestmark = pytest.mark.skipif("metal" not in al.devices(), reason="there is no Metal device")
with_stand_in = pytest.mark.skipif(not stand_in.IS_LOADED, reason="it looks into the stand-in")


def gpu(array):
    return al.asarray(array, device="metal")


def compiled(function, *specs, **options):
    specs = [al.Spec(*spec) if isinstance(spec[0], tuple) else al.Spec(spec) for spec in specs]
    return al.jit(function).compile(*specs, device="metal", **options)


def steps(executable, *shapes):
    """The rows of `explain`, each as its name, its device and the rest."""
    return [row.split(maxsplit=2) for row in executable.explain(*shapes).splitlines()[1:-1]]


def is_one_graph(executable, *shapes):
    return [row[:2] for row in steps(executable, *shapes)] == [["mpsgraph", "metal"]]


@pytest.mark.parametrize(
    ("path", "feeds"), [(minilm_path, lambda: tokens(2, 5)), (resnet50_path, lambda: images(1))]
)
def test_a_model_is_one_executable(path, feeds):
    executable, feeds = alnico.onnx.load(path(), device="metal"), feeds()
    assert is_one_graph(executable, *(feeds[port.name].shape for port in executable.inputs))
    (expected,) = onnxruntime.InferenceSession(path()).run(None, feeds)
    np.testing.assert_allclose(executable(**feeds)[0].numpy(), expected, atol=2e-4)


@pytest.mark.models
def test_gpt2_runs_wholly_on_the_gpu():
    import generate

    models = [generate.GPT2(generate.MODEL, device, "exact") for device in ("metal", "cpu")]
    for ids, start in ([32, 19972, 318], 0), ([257], 3):
        assert is_one_graph(models[0]._step, (len(ids),), (len(ids),), (64,))
        found, wanted = (model.read(ids, start).numpy() for model in models)
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_training_keeps_the_variables_there_and_matches_the_cpu():
    x, labels, losses = sample((8, 3, 6, 6)), sample((8,), "int64", 0, 4), {}
    for device in "cpu", "metal":
        al.random.seed(0)
        model = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1),
            nn.BatchNorm(4),
            lambda x: nn.max_pool2d(nn.gelu(x), 2),
            nn.Conv2d(4, 4, 2, stride=2, padding=1, groups=2),
            nn.Dropout(),
            lambda x: nn.layer_norm(al.reshape(x, (8, -1)), (16,)),
            nn.Linear(16, 5),
        )
        optimizer = al.optim.SGD(model, 0.05, 0.9)
        step = al.jit(
            lambda x, y: optimizer.minimize(nn.cross_entropy(model(x, training=True), y))
        ).compile(x, labels, device=device)
        losses[device] = [step(x, labels)[0].item() for _ in range(4)]
        assert model[0].weight.device == device
    np.testing.assert_allclose(losses["metal"], losses["cpu"], rtol=1e-4)
    assert is_one_graph(step)

    before = model[0].weight.numpy()
    with pytest.raises(IndexError):
        step(x, labels + 5)
    np.testing.assert_array_equal(model[0].weight.numpy(), before)


@pytest.mark.parametrize(
    ("function", "specs", "reason"),
    [
        (al.exp, [((2,), al.float64)], "64-bit floats"),
        (nn.conv1d, [((1, 1, 4), al.float64)] * 2, "64-bit floats"),
        (al.matmul, [((2, 2), al.int32)] * 2, "for this type"),
        (nn.conv1d, [((1, 1, 4), al.int32)] * 2, "for this type"),
        (al.floor_divide, [((2,), al.int64)] * 2, "for this type"),
        (al.remainder, [((2,), al.int64)] * 2, "for this type"),
        (al.pow, [((2,), al.int32)] * 2, "for this type"),
        (al.exp, [(2**30,)], "4 GiB"),
        (al.bitwise_invert, [((2**31,), al.uint8)], "4 GiB"),
        (al.sum, [(0, 3)], "empty tensors"),
        (nn.conv1d, [(1, 1, 300), (1, 1, 256)], "side of 256"),
        (lambda x: al.scatter_add(x, 0, x, x), [((2,), al.int32)], "by way of float32"),
        (lambda x, i: al.scatter(x, 0, i, 1), [(2,), ((2**24 + 1,), al.int64)], "2^24"),
        (nn.conv1d, [(1, 1, 1), (65537, 1, 1)], "65,536"),
        (al.argsort, [((300,), al.int64)], "64-bit keys"),
        (al.inv, [(3, 3)], "no such operation"),
    ],
)
def test_explain_says_what_the_cpu_runs_and_why(function, specs, reason):
    rows = steps(compiled(function, *specs))
    assert [reason in rest for _, device, rest in rows if device == "cpu"] == [True]


@with_stand_in
@pytest.mark.parametrize(
    ("family", "rows", "depth", "columns", "runs_whole"),
    [
        (8, 16, 32766, 16, True),
        (8, 16, 32767, 16, False),
        (8, 15, 32767, 16, True),
        (8, 16, 8, 50257, True),
        (8, 2, 0, 2, False),
        (9, 16, 32767, 16, True),
    ],
)
def test_a_guard_applies_only_where_it_is_needed(family, rows, depth, columns, runs_whole):
    a, b = np.ones((rows, 1, depth), np.float32), np.ones((depth, columns), np.float32)
    with stand_in.gpu_family(family):
        product = compiled(al.matmul, ("m", 1, "k"), ("k", "n"))
        assert is_one_graph(product, a.shape, b.shape) == runs_whole
        assert (product(a, b)[0].numpy() == depth).all()


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_large_integers_survive_lookups(dtype):
    limits = np.iinfo(dtype)
    x, places = sample((4, 6), dtype, limits.min, limits.max), sample((4, 6), "int64", 0, 3)

    def case(xp, x, i):
        ordered = xp.sort(x[0])
        found = xp.searchsorted(ordered, ordered[1:] - 1)
        return x[i[0]], xp.take_along_axis(x, i, axis=1), ordered, found

    check(case, x, places, exact=True)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_bitwise_operations_on_64_bits(dtype):
    limits = np.iinfo(dtype)
    x, counts = sample((3, 1), dtype, limits.min, limits.max), np.arange(64, dtype=dtype)
    check(lambda xp, x, n: (x << n, x >> n, x & ~n, x | n, x ^ x.T), x, counts, exact=True)


@pytest.mark.parametrize(
    ("dtype", "a", "b"),
    [
        ("float16", (2, 3, 8), (8, 4)),
        ("bfloat16", (2, 3, 8), (2, 8, 4)),
        ("float32", (2, 1, 2, 1, 2), (2, 4)),
        ("complex64", (2, 1, 2, 1, 2), (2, 4)),
    ],
)
def test_products_keep_to_the_forms_that_work(dtype, a, b):
    check(lambda xp, a, b: a @ b, sample(a, dtype, -1, 1), sample(b, dtype, -1, 1), dtype=dtype)
    assert is_one_graph(compiled(al.matmul, (a, getattr(al, dtype)), (b, getattr(al, dtype))))


def test_a_depthwise_transposed_convolution_with_output_padding():
    x, w = sample((1, 3, 4, 4)), sample((3, 1, 3, 3))
    check_torch("conv_transpose2d", x, w, stride=2, output_padding=1, groups=3, tolerance=32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: al.sum(x, axis=(0, 2, 5)),
        lambda x: al.cumulative_sum(x, axis=0),
        lambda x: al.topk(x, 1, axis=0),
        lambda x: al.argmax(x, axis=0),
        lambda x: al.pad(x, 1),
        lambda x: x @ x.mT[:1],
        lambda x: al.abs(al.fft.fft(x, axis=0)),
        lambda x: al.concat([x, x[:0]]),
        lambda x: al.log1p(x) % al.hypot(x, al.expm1(x)),
        lambda x: x + al.random.normal(size=x.shape, state=al.random.state(1))[0],
    ],
)
def test_what_is_decomposed_stays_on_the_gpu(function):
    x = sample((2, 3, 2, 1, 2, 3), low=0.1)
    executable = compiled(function, x.shape)
    assert is_one_graph(executable)
    for found, wanted in zip(executable(x), al.jit(function).compile(x)(x), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=1e-5, atol=1e-5)


def test_the_series_near_zero_keep_their_relative_accuracy():
    x = np.geomspace(1e-30, 0.9, 500, dtype="float32") * np.float32([[1], [-1]])
    for name in "expm1", "log1p":
        wanted = getattr(np, name)(x.astype("float64"))
        np.testing.assert_allclose(getattr(al, name)(gpu(x)).numpy(), wanted, rtol=4e-7)


def test_nan_passes_through_what_mpsgraph_would_drop_it_from():
    x, places = sample((1, 2, 5, 5)), sample((1, 2, 5, 5), "int64", 0, 4)
    x[0, 1, 2, 3] = -np.nan
    extremes = np.float32([np.inf, np.nan, np.finfo("float32").max, 1e-38, 0, -np.inf])
    pairs = np.stack([extremes, np.full(6, -np.inf, "float32")], 1).reshape(1, 1, 12)
    np.testing.assert_array_equal(nn.max_pool1d(gpu(pairs), 2).numpy()[0, 0], extremes)
    check_torch("max_pool2d", x, options=(3, 2, 1), ceil_mode=True)
    for case in (
        lambda xp, x, i: xp.cummax(x, 2)[0],
        lambda xp, x, i: xp.scatter_reduce(x[:, [1, 0]], 3, i, x, "amin"),
    ):
        check(case, x, places, want=by_torch(case), dtype="float32", unknown_sizes=False)


@with_stand_in
@pytest.mark.parametrize("version", [14, 26])
def test_attention_on_each_macos(version):
    q, k, mask = sample((2, 3, 4, 8)), sample((2, 1, 5, 8)), sample((4, 5))
    mask[1], mask[2, 3] = -np.inf, -np.inf
    al.trim_cache()
    with stand_in.macos(version):
        check_torch("scaled_dot_product_attention", q, k, k, mask, tolerance=32)
        compiled(al.exp, (2,), precision="fast").specialize()
    assert ("reducedPrecisionFastMath" in stand_in.status()["compilation"]) == (version == 26)


@with_stand_in
@pytest.mark.parametrize("version", [14, 26])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_attention_hides_keys_that_are_not_finite(version, dtype):
    q, k, v = (sample((1, 2, 4, 8), dtype, -1, 1, seed) for seed in range(3))
    scores = np.where(np.tri(4), q.astype(float) @ k.astype(float).mT / 8**0.5, -np.inf)
    wanted = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True) @ v
    k[0, 0, 2, 5] = wanted[0, 0, 2:] = np.nan
    al.trim_cache()
    with stand_in.macos(version):
        for options in {"is_causal": True}, {"attn_mask": gpu(np.tri(4, dtype=bool))}:
            before = stand_in.settled("fused attentions")
            found = nn.scaled_dot_product_attention(gpu(q), gpu(k), gpu(v), **options).numpy()
            np.testing.assert_allclose(found, wanted, atol=2 * np.finfo(dtype).eps)
            fusions = stand_in.settled("fused attentions") - before
            assert fusions == (version == 26 and dtype == "float16")


@with_stand_in
@pytest.mark.parametrize("version", [14, 26])
@pytest.mark.parametrize("bits", [4, 8])
def test_quantized_products_on_each_macos(version, bits):
    codes, scales, x = sample((6, 64), "uint8", 0, 2**bits - 1), sample((6, 2)), sample((3, 64))
    wanted = x @ ((codes - 3.0) * np.repeat(scales, 32, axis=1)).T
    packed = al.pack_codes(codes, bits)

    def product(x, packed):
        return nn.linear(x, al.QuantizedMatrix(packed, al.asarray(scales), bits, zero_point=3))

    # Codes that the graph computes are no feed, and so cannot be fed as nibbles.
    for function in product, lambda x, packed: product(x, packed | packed):
        al.trim_cache()
        with stand_in.macos(version):
            before = stand_in.settled("dequantisations")
            found = al.jit(function)(gpu(x), gpu(packed)).numpy()
            assert stand_in.settled("dequantisations") - before == (version == 26)
        np.testing.assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())


def cache_step(cache, rows, positions):
    cache[:, positions] = rows
    cache[:, 7] = rows[:, 0] * 2
    return cache[:, :9] + 0


@with_stand_in
@pytest.mark.parametrize("positions", [[3], [5, -1, 5, 7]])
def test_a_slice_of_a_variable_is_written_in_place(positions):
    wanted, rows = sample((2, 1024, 16)), sample((2, len(positions), 16))
    cache, positions = al.Variable(wanted), np.array(positions)
    step = al.jit(lambda *a: cache_step(cache, *a)).compile(rows, positions, device="metal")
    step(rows, positions)
    cache_step(wanted, rows, positions)
    earlier, earlier_wanted = cache + 0, wanted.copy()

    before = stand_in.settled("bytes written")
    (front,) = step(rows + 1, positions)
    assert stand_in.settled("bytes written") - before < wanted.nbytes / 20
    np.testing.assert_array_equal(front.numpy(), cache_step(wanted, rows + 1, positions))
    np.testing.assert_array_equal(earlier.numpy(), earlier_wanted)

    with pytest.raises(IndexError):
        step(rows, positions + 1024)
    stand_in.inject("page fault")
    with pytest.raises(RuntimeError, match="page fault"):
        step(rows, positions)
    np.testing.assert_array_equal(cache.numpy(), wanted)


def test_single_elements_are_written_in_place_too():
    wanted = sample((256, 128))
    table, places = al.Variable(wanted), np.int64([[5, -2], [0, 0]])
    step = compiled(lambda i: table.assign(al.scatter(table, 1, i, 9.0))[0], ((2, 2), al.int64))
    wanted[0, [5, -2]] = wanted[1, 0] = 9
    np.testing.assert_array_equal(step(places)[0].numpy(), wanted[0])
    np.testing.assert_array_equal(table.numpy(), wanted)


def looped(x, rows):
    y = al.for_loop(0, 3, lambda i, y: al.cond(i == 1, lambda: y * 2, lambda: y + x[rows[i]]), x[0])
    y, _ = al.scan(lambda y, row: (y / 2 + row, ()), y, x, reverse=True)
    return al.while_loop(lambda y: al.max(y) > 1, lambda y: y / 2, y)


def test_branches_join_the_graph_and_the_host_drives_loops():
    x, rows = sample((4, 3), low=1), np.int64([3, 0, -2])
    wanted = (x[0] + x[3]) * 2 + x[2]
    for row in x[::-1]:
        wanted = wanted / 2 + row
    wanted /= 2 ** np.ceil(np.log2(wanted.max()))
    check(lambda xp, *a: looped(*a), x, rows, want=wanted, dtype="float32")
    check_error(IndexError, lambda xp, *a: looped(*a), x, rows + 1, match="index 4")
    assert {"for_loop", "while_loop"} <= {
        name for name, *_ in steps(compiled(looped, (4, 3), ((3,), al.int64)))
    }
    assert is_one_graph(compiled(lambda x: al.cond(x[0] > 0, al.exp, al.sin, x), (None,)), (3,))


def test_a_bad_index_ends_a_loop():
    def endless(x, i):
        return al.while_loop(lambda y: y < 1, lambda y: x[i], x[0])

    with pytest.raises(IndexError):
        compiled(endless, (2,), ((), al.int64))(np.float32([0, 0]), 2)[0].item()


def test_planning_a_branch_loses_no_earlier_error():
    wrong = al.take(gpu(np.float32([1, 2])), gpu([0, 7]))
    with pytest.raises(IndexError, match="index 7"):
        al.cond(gpu(True), lambda: wrong + 1, lambda: wrong - 1).numpy()


def test_an_index_error_reaches_its_thread_or_the_reader():
    table = gpu(np.float32([1, 2]))
    with ThreadPoolExecutor(1) as other:
        wrong = other.submit(al.take, table, gpu([7])).result()
        assert (table + 1).tolist() == [2, 3]
        with pytest.raises(IndexError, match="index 7 is out of range for an axis of size 2"):
            wrong.numpy()
    executable = compiled(al.take, (2,), ((1,), al.int64))
    with pytest.raises(IndexError, match="index -3"):
        executable.run_async(table, np.int64([-3])).result()
    assert executable.run_async(table, np.int64([-1])).result()[0].tolist() == [2]


def test_threads_share_the_queue():
    w = sample((8, 8)) / 8
    executable = compiled(lambda x: al.tanh(x @ w), (None, 8))
    inputs = [sample((1 + i % 5, 8), seed=i) for i in range(80)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda x: (executable(x)[0][::-1] + 1).numpy(), inputs)
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_allclose(y, np.tanh(x @ w)[::-1] + 1, atol=1e-5)


@with_stand_in
def test_compiles_do_not_overlap():
    executables = [compiled(al.exp, (None,)) for _ in range(2)]
    stand_in.inject("slow compiler")
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda run: run(np.zeros(1, "float32"))[0].item(), executables)
    assert list(results) == [1, 1]


def test_the_host_shares_the_memory_once_the_work_is_done():
    x = gpu(np.arange(6, dtype="float32")) * 2
    shared = np.from_dlpack(x[1::2], device="cpu", copy=False)
    assert shared.tolist() == [2, 6, 10]
    x += 1
    with x.map("write") as mapped:
        assert mapped[1] == 3 and np.shares_memory(mapped, shared)
        mapped[0] = -1
    assert not np.shares_memory(np.from_dlpack(x, device="cpu", copy=True), shared)
    x[...] = np.from_dlpack(x, device="cpu")[::-1]
    assert (x + 0).tolist() == [11, 9, 7, 5, 3, -1]


def test_dlpack_lends_the_buffer():
    x = gpu(np.arange(12, dtype="int16").reshape(3, 4))
    assert x.__dlpack_device__() == (8, 0)
    view = al.from_dlpack(x[::-1, 1:])
    view[0] *= 2
    assert (view.device, x[2].tolist()) == ("metal", [8, 18, 20, 22])
    assert al.from_dlpack(gpu(np.ones((0, 2)))).shape == (0, 2)


def test_running_out_of_memory_is_survived():
    with pytest.raises(MemoryError, match="cannot allocate"):
        gpu(np.ones(1, "float32")) + al.broadcast_to(gpu(np.ones(1, "float32")), (2**40,))
    assert al.sum(gpu([1, 2])).item() == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error():
    x = gpu([1, 2])
    if (child := os.fork()) == 0:
        try:
            x + 1
        except RuntimeError as error:
            del x
            os._exit("fork" not in str(error) or al.devices() != ["cpu"])
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@with_stand_in
def test_nothing_leaks_and_nothing_is_compiled_again():
    x, counter = gpu(sample((50, 3))), al.Variable(0.0)

    def step(x, i):
        counter.assign(counter + 1)
        return nn.softmax(x[i])

    def counts():
        gc.collect()
        al.trim_cache()
        return stand_in.settled("objects"), stand_in.settled("buffer bytes")

    executable = compiled(step, (50, 3), ((), al.int64))
    executable(x, 0)
    before, compilations = counts(), stand_in.settled("compilations")
    for i in range(1000):
        executable(x, i % 50)
        if i % 10 == 0:
            x[1 + i % 49, ::2] * float(i)
    assert stand_in.settled("compilations") - compilations == 2  # The view, and the product.
    assert counts() == before
    assert counter.numpy() == 1001


@with_stand_in
def test_the_caches_are_bounded():
    def objects_after(sizes):
        for size in sizes:
            -gpu(np.ones(size, "int8"))
        return stand_in.settled("objects")

    al.set_cache_limit(0)
    try:
        assert objects_after(range(1, 513)) == objects_after(range(513, 600))
        held = stand_in.settled("buffer bytes")
        al.set_cache_limit(1 << 20)
        for size in range(1, 40):
            gpu(np.ones(size << 14, "int8"))
        assert 0 < stand_in.settled("buffer bytes") - held <= 1 << 20
    finally:
        al.set_cache_limit(512 << 20)


@with_stand_in
@pytest.mark.parametrize(
    ("options", "level", "profile", "flags"),
    [
        ({}, 0, None, 1),
        ({"precision": "float16"}, 0, None, 1),
        ({"precision": "fast"}, 1, None, 1),
        ({"profile": "efficiency", "verbose": True}, 0, 1, 3),
    ],
)
def test_options_reach_the_descriptors(options, level, profile, flags):
    with al.Graph() as graph:
        x = graph.placeholder((2,))
    before = stand_in.settled("compilations")
    graph.compile_async([x], [-x], device="metal", **options).result()
    status = stand_in.status()
    assert (status["compilations"], status["options"]) == (before + 1, flags)
    assert status["compilation"]["optimizationLevel"] == level
    assert status["compilation"].get("optimizationProfile") == profile


@with_stand_in
@pytest.mark.parametrize(
    ("failure", "error", "words"),
    [
        ("exception", RuntimeError, "NSException"),
        ("compiler error", RuntimeError, "the compiler gave up"),
        ("run error", RuntimeError, "the graph did not run"),
        ("page fault", RuntimeError, "command buffer failed: a page fault"),
        ("no memory to run", MemoryError, "insufficient memory"),
    ],
)
def test_a_failure_becomes_an_error_and_changes_nothing(failure, error, words):
    total = al.Variable(np.float32([1, 2]))
    executable = compiled(lambda x: total.assign(total + x), (2,))
    al.synchronize("metal")
    stand_in.inject(failure)
    with pytest.raises(error, match=words):
        executable(np.float32([1, 1]))
    assert executable(np.float32([2, 2]))[0].tolist() == [3, 4]


@with_stand_in
def test_a_refused_allocation_is_tried_again_with_the_pool_empty():
    al.trim_cache()
    stand_in.inject("no memory")
    assert gpu([1]).item() == 1
    al.trim_cache()
    stand_in.inject("no memory"), stand_in.inject("no memory")
    with pytest.raises(MemoryError):
        gpu([1])
