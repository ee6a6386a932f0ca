"""What can be checked of the CUDA back end without a GPU."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import alnico as al
from cuda_cases import CASES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's packages are for Linux")

ROOT = Path(__file__).parents[2]

ABI_CHECK = """
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <cufft.h>
#include <nvml.h>
#include <nvrtc.h>
#include <type_traits>
#include "nvidia.h"
namespace ours = alnico::nvidia;
using Choice = cublasLtMatmulHeuristicResult_t;

template <class A, class B> constexpr bool agrees() {
  if constexpr (std::is_pointer_v<A> != std::is_pointer_v<B>) return false;
  else return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B>;
}
template <class... Ours> struct Given {
  template <class Status, class... Theirs> static constexpr bool fit(Status (*)(Theirs...)) {
    return agrees<Status, int>() && (agrees<Ours, Theirs>() && ...);
  }
};
using ours::Address, ours::Handle, ours::MatmulChoice, ours::LaunchAttribute;
using ours::LaunchConfig;
#define CONSTANT(name, value) static_assert(name == value);
#define FUNCTION(name, ...) static_assert(Given<__VA_ARGS__>::fit(name));
ALNICO_NVIDIA_CONSTANTS(CONSTANT)
ALNICO_DRIVER_FUNCTIONS(FUNCTION) ALNICO_NVRTC_FUNCTIONS(FUNCTION)
ALNICO_CUBLASLT_FUNCTIONS(FUNCTION) ALNICO_CUFFT_FUNCTIONS(FUNCTION)
ALNICO_CUDNN_FUNCTIONS(FUNCTION) ALNICO_NVML_FUNCTIONS(FUNCTION)
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
static_assert(sizeof(MatmulChoice) == sizeof(Choice));
static_assert(offsetof(MatmulChoice, algorithm) == offsetof(Choice, algo));
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    importlib.import_module("nvidia")  # So that `make test` skips the test if NVRTC is missing.
    monkeypatch.setenv("ALNICO_CACHE_DIR", str(tmp_path / "kernels é"))
    return tmp_path / "kernels é"


def compile_kernels(name, architecture=90):
    function, arguments = CASES[name]
    al._core.dry_run_on_cuda(al.jit(function).compile(*arguments)._compiled, architecture)


def test_our_declarations_match_nvidias_headers():
    import nvidia

    folders = [x for root in nvidia.__path__ for x in Path(root).glob("*/include")]
    flags = [f"-I{folder}" for folder in (*folders, ROOT / "third_party" / "nvidia")]
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", *flags, "-xc++", "-"]
    result = subprocess.run(command, input=ABI_CHECK, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


# What follows a shape that data decide can be planned only by a run.
@pytest.mark.parametrize("name", [name for name in CASES if name != "shapes from data"])
def test_the_kernels_compile(name, cache):
    compile_kernels(name, 80 if "bfloat16" in name else 90)
    entries = [path.read_bytes() for path in cache.iterdir()] if cache.exists() else []
    assert all(b"\x7fELF" in entry for entry in entries)
    assert entries


def test_the_cache_is_used_and_a_damaged_entry_is_rebuilt(cache):
    compile_kernels("two kernels")
    whole, damaged = sorted(cache.iterdir())
    inode, contents = whole.stat().st_ino, damaged.read_bytes()
    for damage in contents[:-9], contents[:-1] + b"?", b"", whole.read_bytes():
        damaged.write_bytes(damage)
        compile_kernels("two kernels")
        assert (whole.stat().st_ino, damaged.read_bytes()) == (inode, contents)


def test_a_gpu_that_nvrtc_does_not_know_gets_ptx(cache):
    compile_kernels("two kernels", 990)
    assert [b".target sm_" in path.read_bytes() for path in cache.iterdir()] == [True, True]


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    cache.mkdir()
    for age, name in enumerate(["recent.kernel", "old.kernel", "notes.txt"]):
        (cache / name).write_bytes(bytes(1 << 20))
        os.utime(cache / name, (0, 1000 - age))
    monkeypatch.setenv("ALNICO_CACHE_BYTES", str(3 << 19))
    program = """if True:
        import alnico as al
        exe = al.jit(al.exp).compile(al.Spec((4,)))
        al._core.dry_run_on_cuda(exe._compiled, 90)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    names = {path.name for path in cache.iterdir()}
    assert len(names) == 3 and {"recent.kernel", "notes.txt"} < names


def test_an_unwritable_cache_does_no_harm(cache):
    cache.write_text("a file in the way")
    compile_kernels("rows float32")
    assert cache.read_text() == "a file in the way"


def test_importing_opens_no_library_and_a_missing_gpu_is_explained():
    program = """if True:
        import alnico as al
        assert "libcuda" not in open("/proc/self/maps").read()
        al.zeros(1, device="cuda:99")
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "device 'cuda:99' is not usable" in result.stderr
    assert "driver" in result.stderr.splitlines()[-1]
