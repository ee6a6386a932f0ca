"""Embed every line of a corpus on a Dask cluster, which may be larger than any worker's memory.

The encoder is compiled here, and each worker loads it once. Workers read the corpus in blocks and
write each block's vectors to a file, so they must see the same paths as this program. The files,
in order of name, hold one row for each line.
"""

import argparse
import io
import pickle
import uuid
from contextlib import ExitStack
from pathlib import Path

import cloudpickle
import dask
import numpy as np
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Worker, WorkerPlugin, as_completed, get_worker
from tqdm import tqdm

import _common
import alnico as al
import search
from _common import positive, run


class LoadEncoder(WorkerPlugin):
    """Loads the encoder on every worker, including those that join or restart later."""

    def __init__(self, encoder: search.Encoder) -> None:
        # The examples are not installed on the workers, so their code travels too.
        for module in (search, _common):
            cloudpickle.register_pickle_by_value(module)
        self.name = f"encoder-{uuid.uuid4()}"
        self.saved = cloudpickle.dumps(encoder)

    def setup(self, worker: Worker) -> None:
        al.set_num_threads(worker.state.nthreads)
        self.encoder = pickle.loads(self.saved)
        del self.saved
        worker.log_event(self.name, "loaded")


def read_block(path: Path, start: int, size: int) -> list[str]:
    """The lines that start within some bytes of a file.

    Dask's own readers take a name such as `c[1].txt` for a pattern, and would read other files.
    """
    with path.open("rb") as file:
        if start > 0:
            file.seek(start - 1)
            file.readline()
        lines = []
        while file.tell() < start + size and (line := file.readline()):
            lines.append(line)
    return list(io.StringIO(b"".join(lines).decode("utf-8"), newline=None))


def embed_block(lines: list[str], plugin: str, path: Path) -> int:
    """Writes the vectors of some lines, and returns only their count."""
    if not (lines := [line.strip().removeprefix("\ufeff") for line in lines]):
        return 0  # The block lay inside one long line.
    vectors = get_worker().plugins[plugin].encoder(lines)
    partial = path.with_suffix(f".{uuid.uuid4()}.partial")
    with partial.open("wb") as file:
        np.save(file, vectors)
    partial.replace(path)
    return len(vectors)


def embed(args: argparse.Namespace) -> None:
    for path in args.corpus:
        if not path.is_file():
            raise FileNotFoundError(f"'{path}' is not a file")
    output = args.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    if any(output.glob("part-*.npy")):
        raise FileExistsError(f"'{args.output}' already holds vectors")
    block_size = parse_bytes(args.block_size)
    if block_size < 1:
        raise ValueError(f"expected a positive block size, got {args.block_size}")
    blocks = [
        dask.delayed(read_block)(path.resolve(), start, block_size)
        for path in args.corpus
        for start in range(0, path.stat().st_size, block_size)
    ]
    plugin = LoadEncoder(search.Encoder(args.model))

    with ExitStack() as stack:
        cluster = args.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=args.workers,
                threads_per_worker=1,
                memory_limit=args.memory_limit,
                dashboard_address=None,
            )
        )
        client = stack.enter_context(Client(cluster))
        client.register_plugin(plugin)
        stack.callback(client.unregister_worker_plugin, plugin.name)
        tasks = [
            dask.delayed(embed_block)(block, plugin.name, output / f"part-{i:08}.npy")
            for i, block in enumerate(blocks)
        ]
        done = as_completed(client.compute(tasks))
        count = sum(task.result() for task in tqdm(done, total=len(tasks), disable=None))
        loads, workers = len(client.get_events(plugin.name)), len(client.nthreads())
    print(f"Embedded {count:,} lines into '{args.output}'; {workers} workers, {loads} model loads")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="example: cluster.py examples/sentences.txt --output vectors"
    )
    add = parser.add_argument
    add("corpus", nargs="+", type=Path, help="UTF-8 text files, a passage per line")
    add("-o", "--output", type=Path, required=True, help="a folder for the vectors")
    add("--scheduler", help="a Dask scheduler's address (default: start a local cluster)")
    add("--workers", type=positive, default=2, help="of the local cluster (default: 2)")
    add("--memory-limit", default="2GB", help="of each local worker (default: %(default)s)")
    add("--block-size", default="256kB", help="the text in each task (default: %(default)s)")
    add("--model", default=search.MODEL, help="as for search.py (default: %(default)s)")
    run(embed, parser)
