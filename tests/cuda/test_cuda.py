"""The CUDA back end, on a GPU. The shared harness runs there too."""

import itertools
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alnico as al
from alnico import nn
from cuda_cases import CASES, ELEMENTARY, block
from harness import sample
from random_graphs import check_graph

pytestmark = pytest.mark.skipif("cuda:0" not in al.devices(), reason="there is no NVIDIA GPU")

TOLERANCES = {"float16": 4e-3, "bfloat16": 4e-2, "float64": 1e-6}


def gpu(array):
    return al.asarray(array, device="cuda")


def results_of(function, *arguments):
    results = function(*arguments)
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("name", CASES)
def test_cases_agree_with_the_cpu(name):
    function, arguments = CASES[name]
    expected = results_of(function, *map(al.asarray, arguments))
    tolerance = TOLERANCES.get(arguments[0].dtype.name, 2e-5)
    # The fourth call replays a CUDA graph.
    for run in [function, al.jit(function, optimization_level=0), *[al.jit(function)] * 4]:
        for found, wanted in zip(results_of(run, *map(gpu, arguments)), expected, strict=True):
            assert (found.device, found.dtype) == ("cuda:0", wanted.dtype)
            wanted = wanted.numpy()
            bound = tolerance * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(found.numpy(), wanted, rtol=0, atol=bound)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs(seed):
    check_graph(seed, "cuda")


@pytest.mark.parametrize("seed", range(100))
def test_random_loops(seed):
    """Elementwise work and reductions of one matrix, at sizes that cross every way of tiling it."""
    random = np.random.default_rng(seed)
    columns = int(random.choice([1, 3, 8, 40, 257, 768, 4096, 4104, 20_001, 40_000, 300_000]))
    rows = int(random.choice([n for n in (1, 2, 7, 130, 1000, 9000, 70_001) if n * columns < 6e6]))
    choices = random.integers(1 << 30, size=(random.integers(4, 12), 4)).tolist()

    def program(xp, x, y):
        values = [x, y.T]
        for kind, first, second, way in choices:
            a, b = values[-1 - first % 2], values[second % len(values)]
            if kind % 2:
                reduce = (xp.mean, xp.max, xp.min)[way % 3]
                values.append(reduce(a, axis=(1, 1, 0, None)[way % 4], keepdims=True))
            else:
                values.append((a - b, a * xp.tanh(b), xp.maximum(a, b) + x)[way % 3])
        return tuple(values[3::2] + values[-1:])

    x = sample((rows, columns), "float32", -1, 1)
    y = sample((columns, (1, 1, rows)[seed % 3]), "float32", -1, 1, seed=1)
    found = al.jit(lambda x, y: program(al, x, y))(gpu(x), gpu(y))
    for got, wanted in zip(found, program(np, x.astype(float), y.astype(float)), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", [al.float16, al.bfloat16])
def test_gelu_of_every_half_number(dtype):
    x = al.bitcast(al.arange(1 << 16, dtype=al.uint16), dtype)
    x = x[al.isfinite(x)]
    exact = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]
    found = nn.gelu(gpu(x)).tolist()
    np.testing.assert_allclose(found, exact, rtol=0.6 * al.finfo(dtype).eps, atol=2**-24)


def test_loops_share_a_kernel_only_if_they_are_alike():
    arrays = np.random.default_rng(0).standard_normal((4, 64, 80), np.float32)
    # The second differs from the first in its buffer, the others in alignment and in a number.
    variants = [(0, 2.0), (0, 2.0), (1, 2.0), (0, 3.0)]

    def function(*inputs):
        return [x[:, at : at + 64] * by for x, (at, by) in zip(inputs, variants, strict=True)]

    for found, wanted in zip(al.jit(function)(*map(gpu, arrays)), function(*arrays), strict=True):
        np.testing.assert_array_equal(found.numpy(), wanted)


def test_tuning_keeps_the_results():
    def function(q, x, w):
        attended = [nn.scaled_dot_product_attention(q, q, q, is_causal=c) for c in (False, True)]
        gradients = al.grad(lambda x, w: al.sum(nn.conv2d(x, w, padding=1) ** 2), (0, 1))(x, w)
        return *attended, *gradients, al.reshape(q, (-1, 512)) @ al.reshape(q, (512, -1))

    arguments = [
        sample((2, 8, 1000, 64), "float16", -1, 1),
        sample((16, 64, 48, 48), "float16", -1, 1) / 8,
        sample((64, 64, 3, 3), "float16", -1, 1) / 8,
    ]
    wanted = al.jit(function)(*(x.astype("float32") for x in arguments))
    exe = al.jit(function).compile(*arguments, device="cuda")
    for _ in range(24):  # Tuned on the eighth run, and captured again later.
        for found, y in zip(exe(*arguments), wanted, strict=True):
            bound = TOLERANCES["float16"] * al.max(al.abs(y)).item()
            np.testing.assert_allclose(found.numpy(), y.numpy(), rtol=0, atol=bound)


def test_a_failed_run_takes_back_a_long_scatter():
    table, rows = al.Variable(sample((300, 4))), sample((2000,), "int64", 0, 299)
    step = al.jit(
        lambda i: table.assign(al.index_add(table, 0, i, al.ones((2000, 4)))), device="cuda"
    )
    wanted = table.numpy().copy()
    np.add.at(wanted, rows, np.float32(1))
    step(rows)
    with pytest.raises(IndexError, match="index 300"):
        step(rows + 1)
    np.testing.assert_array_equal(table.numpy(), wanted)


def test_an_optimiser_of_many_parameters_matches_the_cpu():
    results = {}
    for device in "cpu", "cuda":
        parameters = [al.Variable(sample((n, 12 * n))) for n in range(1, 31)]
        optimizer = al.optim.AdamW(parameters, 0.1)
        step = al.jit(
            lambda: optimizer.minimize(sum(al.sum(x**2) for x in parameters)), device=device
        )
        for _ in range(6):
            step()
        results[device] = np.concatenate([x.numpy().ravel() for x in parameters])
    np.testing.assert_allclose(results["cuda"], results["cpu"], atol=1e-5)


@pytest.mark.parametrize(
    "name", ["shapes from data", "inverses", "suppression", "offsets", "complex functions"]
)
def test_nothing_is_left_to_the_cpu(name):
    function, arguments = CASES[name]
    profile = al.jit(function).compile(*arguments, device="cuda").profile(*arguments, repeats=1)
    assert {step.device for step in profile.steps} == {"cuda:0"}


@pytest.mark.parametrize("name", ELEMENTARY)
def test_complex_functions_have_the_cpus_special_values(name):
    sizes = [0.0, 1e-200, 1e-9, 0.5, 1, 2, 30, 710, 1e200, np.inf]
    parts = [*sizes, *(-float(x) for x in sizes), np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)])
    found, wanted = (getattr(al, name)(x).numpy() for x in (gpu(z), al.asarray(z)))
    is_number = ~np.isnan(z) & ~np.isnan(wanted)
    for a, b in (found.real, wanted.real), (found.imag, wanted.imag):
        # Beside a NaN, and at an infinite angle, the standard leaves some signs open.
        np.testing.assert_allclose(np.abs(a), np.abs(b), rtol=1e-12, atol=1e-300)
        is_fixed = is_number & (np.isfinite(z) | (b != 0))
        np.testing.assert_array_equal(np.signbit(a)[is_fixed], np.signbit(b)[is_fixed])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_fused_relu_keeps_nan(dtype):
    x, w, b = (
        sample((2, 16, 9, 10), dtype),
        sample((16, 16, 3, 3), dtype) / 64,
        sample((16,), dtype),
    )
    x[1, 2, 3, 4] = np.nan
    for function in (
        block,
        lambda x, w, b: nn.relu(nn.linear(al.moveaxis(x, 1, -1), w[..., 0, 0], b)),
    ):
        found, wanted = (
            al.jit(function)(gpu(x), gpu(w), gpu(b)),
            function(*map(al.asarray, (x, w, b))),
        )
        np.testing.assert_array_equal(np.isnan(found.numpy()), np.isnan(wanted.numpy()))


def test_results_stay_as_they_were_while_threads_change_shapes():
    w = sample((32, 32)) / 8

    def function(x):
        for _ in range(4):
            x = al.tanh(x @ w)
        return x

    exe = al.jit(function).compile(al.Spec((None, 32), al.float32), device="cuda")
    inputs = [sample((1 + i % 5 * 700, 32), seed=i) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(exe, inputs))
    for x, (y,) in zip(inputs, results, strict=True):
        np.testing.assert_allclose(y.numpy(), function(al.asarray(x)).numpy(), atol=1e-4)


def test_training_moves_the_variables_and_matches_the_cpu(tmp_path):
    x, labels, losses = sample((8, 3, 6, 6)), sample((8,), "int64", 0, 4), {}
    for device in "cpu", "cuda:0":
        al.random.seed(0)
        model = nn.Sequential(
            nn.Conv2d(3, 4, 3),
            nn.BatchNorm(4),
            nn.gelu,
            nn.Dropout(),
            lambda x: al.reshape(x, (8, -1)),
            nn.Linear(64, 5),
        )
        optimizer = al.optim.SGD(model, 0.05, 0.9)
        step = al.jit(
            lambda x, y: optimizer.minimize(nn.cross_entropy(model(x, training=True), y)),
            device=device,
        )
        losses[device] = [step(x, labels).item() for _ in range(6)]
        assert model[0].weight.device == device
    np.testing.assert_allclose(losses["cuda:0"], losses["cpu"], rtol=1e-4)

    before = model[0].weight.numpy()
    with pytest.raises(IndexError):
        step(x, labels + 5)
    np.testing.assert_array_equal(model[0].weight.numpy(), before)
    exe = al.jit(model).compile(x, device="cuda")
    exe.save(tmp_path / "model")
    np.testing.assert_allclose(
        al.load(tmp_path / "model")(x)[0].numpy(), exe(x)[0].numpy(), atol=1e-4
    )


def test_dlpack_shares_memory_with_pytorch():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.zeros(1 << 24, device="cuda")
        for _ in range(50):
            theirs += 1
        ours = al.from_dlpack(theirs[1:])
        for _ in range(50):
            ours += 1
        back = torch.from_dlpack(ours)
        assert (back.data_ptr(), back.min().item(), theirs[0].item()) == (
            theirs.data_ptr() + 4,
            100,
            50,
        )
    assert np.from_dlpack(ours[:2], device="cpu").tolist() == [100, 100]


def test_host_access():
    x = gpu(np.zeros((1, 5, 2, 3), np.float32))
    values = sample((1, 2, 3, 5))
    with x.map("write", layout="nhwc") as array:
        array[...] = values
    np.testing.assert_array_equal(x.numpy(), values.transpose(0, 3, 1, 2))
    exe = al.jit(lambda x: x + 1).compile(x, device="cuda")
    out = np.zeros(x.shape, np.float32)
    exe(x, out=[out])
    np.testing.assert_array_equal(out, exe.run_async(x).result()[0].numpy())


def test_an_asynchronous_run_reports_its_own_error():
    table = np.float32([1, 2])
    exe = al.jit(lambda x, i: x[i]).compile(table, np.int64([0]), device="cuda")
    with pytest.raises(IndexError, match="index 7"):
        exe.run_async(table, np.int64([7])).result()
    assert exe.run_async(table, np.int64([1])).result()[0].tolist() == [2]


def test_an_error_reaches_only_those_who_use_the_result():
    table = gpu(np.float32([1, 2]))
    with ThreadPoolExecutor(1) as pool:
        bad = pool.submit(lambda: al.exp(table[gpu(np.int64([7]))]) + 1).result()
        assert pool.submit(lambda: table[gpu(np.int64([1]))].tolist()).result() == [2]
    al.synchronize("cuda")
    with pytest.raises(IndexError, match="index 7"):
        bad.numpy()
    table[gpu(np.int64([-9]))]
    assert table.tolist() == [1, 2]
    with pytest.raises(IndexError, match="index -9"):
        al.synchronize("cuda")
    al.synchronize("cuda")


def test_a_failed_run_commits_nothing_whatever_other_threads_do():
    table = sample((4, 256)).round()

    def train(seed):
        total = al.Variable(np.zeros(256, np.float32))
        step = al.jit(lambda i: total.assign(al.floor(total + al.asarray(table)[i])), device="cuda")
        exe, wanted = step.compile(np.int64(0)), np.zeros(256)
        run = exe if seed % 2 else lambda i: exe.run_async(i).result()
        for i in sample((150,), "int64", 0, 5, seed):
            if i < 4:
                run(i)
                wanted += table[i]
            else:
                with pytest.raises(IndexError, match=f"index {i}"):
                    run(i)
        np.testing.assert_array_equal(total.numpy(), wanted)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(train, range(6)))


def test_asynchronous_runs_overlap_and_keep_their_order():
    # One thread works through a product, so this keeps its stream busy for about a second.
    slow = al.jit(lambda x: al.cumulative_prod(x)[-1]).compile(
        al.Spec((None,), al.float32), device="cuda"
    )
    quick = al.jit(lambda x: x * 2).compile(al.Spec((None,), al.float32), device="cuda")
    ones = al.ones(1 << 24, device="cuda")
    slow(ones[:9])[0].item(), quick.run_async(ones).result()[0][-1].item()
    waiting = slow.run_async(ones)
    for _ in range(20):
        assert quick.run_async(ones).result()[0][-1].item() == 2
    assert not waiting.done()
    assert waiting.result()[0].item() == 1


def test_streams_share_plans_variables_and_memory():
    w = al.Variable(np.zeros((256, 256), np.float32))
    write = al.jit(lambda: w.assign(w + 1)).compile(device="cuda")

    def spread(x):
        for _ in range(3):
            x = al.floor(x @ w) / 256
        return al.min(x), al.max(x), w[0, 0] ** 3

    readers = [
        al.jit(spread).compile(al.Spec((None, 256), al.float32), device="cuda") for _ in range(3)
    ]
    futures = []
    for i in range(120):
        x = al.zeros((1 + i % 3 * 2000, 256), device="cuda")
        x += 1
        futures.append(readers[i % 3].run_async(x, borrow=bool(i % 2)))
        if i % 8 == 0:
            write.run_async() if i % 16 else write()
            readers[0](x)
        if i % 50 == 0:
            al.trim_cache()
    for future in futures:
        low, high, wanted = (y.item() for y in future.result())
        assert low == high == round(wanted)


@pytest.mark.parametrize("count", [0, 1, 65_537, 4 << 20, (40 << 20) + 3])
def test_copies_of_any_size(count):
    wanted = np.random.default_rng(count).integers(0, 256, count, np.uint8)
    source = wanted.copy()
    x = gpu(source)
    source[:] = 0
    np.testing.assert_array_equal(x.numpy(), wanted)


def test_an_eager_plan_is_not_reused_for_other_operands():
    array = sample((6, 8)).round()
    x = gpu(array)
    for _ in range(2):
        for number in 0.0, -0.0, 1, 2:
            for key in np.s_[:3], np.s_[1:4], np.s_[::2], np.s_[:3, ::-1]:
                assert (x[key] * number).numpy().tobytes() == (array[key] * number).tobytes()
        for axis in 0, 1:
            np.testing.assert_array_equal(
                al.sum(x[:, :6], axis=axis).numpy(), array[:, :6].sum(axis)
            )


def test_running_out_of_memory_is_survived():
    with pytest.raises(MemoryError):
        al.zeros(1 << 40, device="cuda")
    assert al.sum(al.ones(2**31 + 8, dtype=al.uint8, device="cuda")).item() == 2**31 + 8


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error():
    x = gpu(np.ones(2))
    if (child := os.fork()) == 0:
        try:
            x + 1
        except RuntimeError as error:
            os._exit("fork" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def run_python(program, **environment):
    subprocess.run([sys.executable, "-c", program], env=os.environ | environment, check=True)


def test_listing_devices_leaves_a_forked_child_free_to_use_them():
    run_python("""if True:
        import os, alnico as al
        assert "cuda:0" in al.devices()
        if (child := os.fork()) == 0:
            os._exit(al.sum(al.ones(3, device="cuda")).item() != 3)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_hidden_gpus_are_not_listed():
    run_python("import alnico; assert 'cuda:0' not in alnico.devices()", CUDA_VISIBLE_DEVICES="")


def test_it_works_without_a_memory_pool():
    program = """if True:
        import alnico as al
        total = al.Variable(al.zeros(1000))
        step = al.jit(lambda x: total.assign(total + al.sort(x)), device="cuda")
        exe = step.compile(al.Spec((1000,)))
        for _ in range(8):
            exe.run_async(al.ones(1000, device="cuda")).result()
        al.trim_cache()
        assert total.tolist() == [8] * 1000
    """
    run_python(program, ALNICO_CUDA_POOL="0")
