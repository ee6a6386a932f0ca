"""The `alnico` command."""

import argparse
import contextlib
import io
import itertools
import os
import statistics
import sys
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

import alnico as al
from alnico import _core
from alnico._runtime import picture
from alnico._runtime.executable import Port

Shape = tuple[int | str, ...]

_GRAPH_SUFFIXES = (".onnx", ".pt2", ".alnico", ".mpsgraphpackage", ".mlpackage")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line. The exit code is 1 for a failure and 2 for wrong usage."""
    args = _parser().parse_args(arguments)
    try:
        if args.threads is not None:
            al.set_num_threads(args.threads)
        code = args.command(args) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (
        ArithmeticError,
        ImportError,
        LookupError,
        MemoryError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        is_about_file = isinstance(error, OSError) and error.filename
        message = f"'{error.filename}': {error.strerror}" if is_about_file else str(error)  # type: ignore[union-attr]
        print("alnico: error:", *message.replace("shapes=", "--shape").split(), file=sys.stderr)
        return 1
    return code


def _inspect(args: argparse.Namespace) -> None:
    picture_format = args.graph and _output_format(args.graph, (".svg", ".dot", ".gv", ".txt", ""))
    executable = _load(args)
    for title, ports in ("Inputs", executable.inputs), ("Outputs", executable.outputs):
        print(f"{title}:", *(f"  {p.name}: {al.Spec(p.shape, p.dtype)}" for p in ports), sep="\n")
    boxes = executable._boxes()
    if _is_onnx(args.model):
        from alnico.onnx._functions import operator_names

        operators = Counter(operator_names(args.model))
    else:
        operators = Counter(box.title for box in boxes if box.kind == "operation")
    print("Operators:", *(f"{n:7}  {name}" for name, n in operators.most_common()), sep="\n")
    if args.graph:
        draw = picture.to_svg if picture_format == ".svg" else picture.to_dot
        _write(args.graph, lambda file: file.write(draw(boxes).encode()))

    shapes = [_shape_of(port, args) for port in executable.inputs]
    try:
        steps = executable.explain(*shapes)
    except ValueError as error:
        if args.size or args.shape:
            raise
        print(
            f"To see what runs where, give sizes with --size or --shape. With 1 for each: {error}"
        )
    else:
        print(f"Steps for inputs of {', '.join(map(str, shapes)) or 'no shapes'}:", steps, sep="\n")


def _convert(args: argparse.Namespace) -> None:
    source, is_language_model = args.model, _is_language_model(args.model)
    if source.is_file() or not is_language_model:
        usual = source.with_suffix(".alnico")
    else:  # In a name such as Qwen2.5-0.5B, no dot begins an extension.
        usual = Path(f"{source.resolve().name}.alnico")
    target = args.output or args.target or usual
    if target.exists() and source.exists() and target.samefile(source):
        raise ValueError(f"'{target}' is the model itself; name another file to write")
    if is_language_model:
        if args.shape:
            raise ValueError("--shape does not apply to a language model")
        model = _load_language_model(args)
    elif args.quantize or args.context:
        raise ValueError(
            "--quantize and --context need a hub name, a model's folder or a GGUF file"
        )
    else:
        model = _load(args, optimization_level=0)  # A file holds the graph as it was given.
    with _progress(f"Writing {target}"):
        model.save(target)
    print(f"Wrote {target}, {target.stat().st_size:,} bytes")


def _chat(args: argparse.Namespace) -> int:
    model = _load_language_model(args)
    from .chat import converse

    names = ("max_tokens", "temperature", "top_k", "top_p", "seed")
    sampling = {name: value for name in names if (value := getattr(args, name)) is not None}
    # A missing template or a wrong option is reported before the first message is typed.
    model.chat([{"role": "user", "content": ""}], **sampling)
    return converse(model, args.system, **sampling)


def _run(args: argparse.Namespace) -> None:
    output_format = args.output and _output_format(args.output, (".npy", ".npz"))
    executable = _load(args)
    names = [port.name for port in executable.outputs]
    if output_format == ".npy" and len(names) != 1:
        raise ValueError(f"the model has {len(names)} outputs, so write them to a .npz file")
    inputs = _read_inputs(args.inputs + args.input, executable.inputs)
    with _progress("Running"):
        arrays = {name: x.numpy() for name, x in zip(names, executable(**inputs), strict=True)}
    for name, array in arrays.items():
        print(f"{name}: {array.dtype}{list(array.shape)}")
        if not args.output:
            print(array)
    if output_format == ".npy":
        _write(args.output, lambda file: np.save(file, arrays[names[0]]))
    elif args.output:
        _write(args.output, lambda file: _save_archive(file, arrays))


def _bench(args: argparse.Namespace) -> None:
    executable, loading = _timed(lambda: _load(args))
    inputs = _read_inputs(args.inputs + args.input, executable.inputs)
    for port in executable.inputs:
        if port.name not in inputs:
            shape = _shape_of(port, args)
            is_float = al.isdtype(port.dtype, "real floating")
            made_up = (
                np.random.default_rng(0).standard_normal(shape) if is_float else np.ones(shape)
            )
            inputs[port.name] = al.astype(made_up, port.dtype)
        print(f"{port.name}: {al.Spec(inputs[port.name].shape, port.dtype)}")
    placed = [al.asarray(inputs[port.name], device=args.device) for port in executable.inputs]

    def run() -> None:
        for result in executable(*placed):
            result.numpy()  # Waits for the device.

    with _progress("Timing"):
        first, *times = (_timed(run)[1] for _ in range(1 + args.repeats))
        profile = executable.profile(*placed, repeats=args.repeats)
    print(profile)
    print(f"Loading {loading:.1f} ms, first run {first:.3f} ms")
    print(
        f"Median of {len(times)} runs {statistics.median(times):.3f} ms,",
        f"from {min(times):.3f} to {max(times):.3f}",
    )


def _check(args: argparse.Namespace) -> int:
    from .check.report import check

    # On a Mac, a missing GPU is a finding too.
    usual = ["cpu", "metal"] if sys.platform == "darwin" else ["cpu"]
    results = [check(device) for device in ([args.device] if args.device else usual)]
    return 0 if all(results) else 1


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), (time.perf_counter() - start) * 1e3


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _is_language_model(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix == ".gguf" or not (suffix in _GRAPH_SUFFIXES or path.is_file())


def _load_language_model(args: argparse.Namespace) -> Any:
    from alnico import lm

    with _progress(f"Loading {args.model}") as advance:
        return lm.load(str(args.model), args.device, args.quantize, args.context, progress=advance)


def _load(args: argparse.Namespace, **options: Any) -> al.Executable:
    options = {"device": args.device, "optimization_level": args.level} | options
    with _progress(f"Loading {args.model}"):
        if _is_onnx(args.model):
            from alnico import onnx

            executable = onnx.load(args.model, shapes=dict(args.shape), **options)
        elif args.model.suffix.lower() == ".pt2":
            from alnico import torch

            executable = torch.load(args.model, **options)
        else:
            executable = al.load(args.model, **options)
    ports = executable.inputs
    _require_names("--shape", args.shape, "inputs", {port.name for port in ports})
    shapes = [dict(args.shape).get(port.name, port.shape) for port in ports]
    sizes = {size for shape in shapes for size in shape if isinstance(size, str)}
    _require_names("--size", getattr(args, "size", ()), "unknown sizes", sizes)
    return executable


def _require_names(option: str, given: Sequence[Any], what: str, known: set[str]) -> None:
    for name, _ in given:
        if name not in known:
            raise ValueError(f"{option} names '{name}', but the model's {what} are {sorted(known)}")


def _shape_of(port: Port, args: argparse.Namespace) -> tuple[int, ...]:
    sizes, shape = dict(args.size), dict(args.shape).get(port.name, port.shape)
    return tuple(size if isinstance(size, int) else sizes.get(size, 1) for size in shape)


def _read_inputs(arguments: Sequence[str], ports: Sequence[Port]) -> dict[str, Any]:
    types = {port.name: port.dtype for port in ports}
    named: dict[str, np.ndarray] = {}
    unnamed = []
    for argument in arguments:
        name = next((name for name in types if argument.startswith(f"{name}=")), None)
        contents = _read(argument.removeprefix(f"{name}=") if name else argument)
        if isinstance(contents, dict):
            named |= contents
        elif name:
            named[name] = contents
        else:
            unnamed.append(contents)
    free = [name for name in types if name not in named]
    if len(unnamed) > len(free):
        raise ValueError(f"got more arrays than the model has inputs, which are {list(types)}")
    named |= dict(zip(free, unnamed, strict=False))
    if strangers := sorted(named.keys() - types.keys()):
        raise ValueError(f"got arrays named {strangers}, but the model's inputs are {list(types)}")
    return {name: _as_type(al.asarray(array), types[name]) for name, array in named.items()}


def _as_type(x: al.Tensor, dtype: al.DType) -> al.Tensor:
    """NumPy saves float64 by default, and has no bfloat16."""
    is_float = al.isdtype(x.dtype, "real floating") and al.isdtype(dtype, "real floating")
    return al.astype(x, dtype, copy=False) if is_float or al.can_cast(x.dtype, dtype) else x


def _read(path: str) -> np.ndarray | dict[str, np.ndarray]:
    try:
        contents = np.load(path, allow_pickle=False)
        arrays = {"": contents} if isinstance(contents, np.ndarray) else dict(contents)
        if all(array.dtype.kind in "biufc" for array in arrays.values()):
            return contents if isinstance(contents, np.ndarray) else arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except MemoryError as error:
        raise MemoryError(f"'{path}': {error}") from None
    except Exception:  # Damage surfaces as errors of zlib, zipfile, tokenize and others.
        pass
    raise ValueError(f"'{path}' is not a whole .npy or .npz file of numbers")


def _save_archive(file: IO[bytes], arrays: dict[str, np.ndarray]) -> None:
    # `np.savez` takes names as keywords, so it could not store one called "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


class _Sink(io.RawIOBase):
    """A stream that passes its bytes on. Given a real file, NumPy would miss a failed write."""

    def __init__(self, append: Callable[[bytes], None]) -> None:
        self._append = append

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self._append(chunk := bytes(data))
        return len(chunk)


def _write(path: Path, write: Callable[[Any], object]) -> None:
    _core.write_atomically(os.fsencode(path), lambda append: write(_Sink(append)))


def _output_format(path: Path, known: Sequence[str]) -> str:
    """The extension in lower case, which must be a known one."""
    if (suffix := path.suffix.lower()) not in known:
        raise ValueError(
            f"alnico does not write the format of '{path}'; expected an output that ends in "
            + " or ".join(filter(None, known))
        )
    return suffix


@contextlib.contextmanager
def _progress(work: str) -> Iterator[Callable[[int, int], None]]:
    """Tell of work that takes over a second.

    A terminal also sees the seconds go by, and the share of the work that the caller says is done.
    """
    done, is_terminal, share = threading.Event(), sys.stderr.isatty(), ""

    def advance(count: int, total: int) -> None:
        nonlocal share
        share = f"{count / total:.0%}, "

    def report() -> None:
        for seconds in itertools.count(1):
            if done.wait(1):
                break
            if is_terminal:
                print(f"\r{work}... {share}{seconds} s", end="", file=sys.stderr, flush=True)
            elif seconds == 1:
                print(f"{work}...", file=sys.stderr)
        if is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report)
    reporter.start()
    try:
        yield advance
    finally:
        done.set()
        reporter.join()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def _named_shape(text: str) -> tuple[str, Shape]:
    name, equals, sizes = text.rpartition("=")
    shape = tuple(int(size) if size.isdecimal() else size for size in sizes.split(",") if size)
    if not equals or not all(isinstance(size, int) or size.isidentifier() for size in shape):
        raise argparse.ArgumentTypeError(f"expected the form images=batch,3,224,224, got '{text}'")
    return name, shape


def _named_size(text: str) -> tuple[str, int]:
    name, equals, size = text.rpartition("=")
    if not equals or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"expected the form batch=8, got '{text}'")
    return name, int(size)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: error: {message}; see '{self.prog} --help'\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="alnico", description="Inspect, convert, run, time and chat with models.")
    parser.add_argument("--version", action="version", version=f"alnico {_core.VERSION}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(
        function: Callable[..., int | None], summary: str, example: str
    ) -> Callable[..., Any]:
        name = function.__name__[1:]
        own = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"Example: alnico {name} {example}",
        )
        own.set_defaults(command=function, device="cpu", threads=None, level=1)
        add = own.add_argument
        several: dict[str, Any] = {"action": "append", "default": []}
        language_models = "a hub name, a Hugging Face folder, a .gguf file"
        if name in ("chat", "convert"):
            last = "a converted model" if name == "chat" else "a .onnx or .pt2 file"
            add("model", type=Path, help=f"{language_models} or {last}")
            add("--quantize", choices=("int4", "int8"), help="quantise a language model's weights")
            add("--context", type=_count, help="the most tokens that it holds (default: 4096)")
        elif name != "check":
            add("model", type=Path, help="a .onnx or .pt2 file, or a saved executable")
        if name not in ("chat", "check"):
            add(
                "--shape",
                type=_named_shape,
                metavar="INPUT=N,N,...",
                help="an input's shape, in which a name is an unknown size",
                **several,
            )
        if name in ("inspect", "bench"):
            add(
                "--size",
                type=_named_size,
                metavar="NAME=N",
                help="an unknown size (default: 1)",
                **several,
            )
        if name in ("run", "bench"):
            add(
                "inputs",
                nargs="*",
                metavar="INPUT",
                help="a .npz file of inputs by name, NAME=FILE.npy, or .npy files in order",
            )
            add("-i", "--input", help="the same, as an option", **several)
        if name == "check":
            add("--device", help="cpu, cuda, cuda:N or metal (default: cpu, and on a Mac metal)")
            own.set_defaults(device=None)
        elif name != "convert":
            add("--device", help="cpu (the default), cuda, cuda:N or metal")
        if name != "convert":
            add("--threads", type=_count, help="CPU threads (default: all that are available)")
        if name not in ("chat", "convert", "check"):
            add("--level", type=int, choices=(0, 1), help="optimisation level (default: 1)")
        return add

    add = command(
        _inspect,
        "list a model's inputs, outputs and operators, and what runs where",
        "model.onnx --size batch=8 --graph model.dot",
    )
    add(
        "--graph",
        "--dot",
        type=Path,
        metavar="FILE",
        help="write a picture: .svg, or .dot for Graphviz",
    )
    add = command(
        _convert,
        "save an ONNX, PyTorch or language model as a .alnico file, which C programs load too",
        "model.onnx -o model.alnico",
    )
    add(
        "target",
        nargs="?",
        type=Path,
        help="the file to write (default: the model's name, with .alnico)",
    )
    add("-o", "--output", type=Path, help="the same, as an option")
    add = command(_run, "run a model on NumPy files", "model.onnx images=batch.npy -o results.npz")
    add(
        "-o",
        "--output",
        type=Path,
        help="a .npz file, or .npy for one output (default: print the results)",
    )
    add = command(
        _bench,
        "time a model and each of its steps, making up any inputs not given",
        "model.onnx --size batch=8",
    )
    add("--repeats", type=_count, default=20, help="runs to time (default: 20)")
    add = command(
        _chat, "talk with a language model", "HuggingFaceTB/SmolLM2-360M-Instruct --quantize int4"
    )
    add("--system", metavar="TEXT", help="a system message to begin with")
    add("--max-tokens", type=_count, metavar="N", help="the longest answer (default: no limit)")
    add("--temperature", type=float, metavar="T", help="0 takes the likeliest token (default: 0.7)")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens (default: 40)")
    add("--top-p", type=float, metavar="P", help="and from a share P of those (default: 0.9)")
    add("--seed", type=int, help="makes the answers repeatable")
    command(
        _check, "test every family of operations on a device, and print a report", "--device cuda"
    )
    return parser
