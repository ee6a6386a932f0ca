"""The throughput of training on two ranks of one thread each, beside that of one rank."""

import statistics
import subprocess
import sys
from pathlib import Path

import alnico as al
import alnico.distributed as dist
from _timing import describe_machine, print_heading, print_row, seconds, target_row
from _trainers import Trainer, batch

ROUNDS, STEPS, TARGET = 3, 4, 1.7


def step_seconds() -> float:
    """Each rank trains the transformer on a batch of its own."""
    trainer, data = Trainer("alnico", "transformer"), batch("transformer")
    trainer.optimizer = dist.DataParallel(trainer.optimizer)
    trainer.step(*data)
    return statistics.median(seconds(lambda: trainer.step(*data)) for _ in range(STEPS))


def throughput(ranks: int) -> float:
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--as-rank"]
    return ranks * batch("transformer")[0].size / float(subprocess.check_output(command))


def main() -> None:
    al.set_num_threads(1)
    if "--as-rank" in sys.argv:
        taken = step_seconds()
        return print(taken) if dist.rank() == 0 else None
    samples = [(throughput(2), throughput(1)) for _ in range(ROUNDS)]
    two, one = map(statistics.median, zip(*samples, strict=True))
    print(describe_machine(), end="\n\n")
    print_heading(["Work", "Two ranks", "One rank", "Ratio", "Target", "Met"])
    figures = [f"{two:,.0f}", f"{one:,.0f}", f"{two / one:.2f}x"]
    print_row(
        target_row(
            "Transformer, tokens a second", figures, f"at least {TARGET}x", two >= TARGET * one
        )
    )


if __name__ == "__main__":
    main()
