"""Running cases in child processes, so that an abort or a hang is only one more finding."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import alnico as al
from alnico._cli.check import worker

CASES = "alnico._cli.check.cases"
CPU_OPS = "ALNICO_METAL_CPU_OPS"
SECONDS = 60.0  # A case that takes longer has hung.


@dataclass
class Outcome:
    """What is known of one case."""

    fault: str | None = None
    operations: Sequence[str] = ()
    milliseconds: float | None = None


def run_cases(
    device: str, family: str, names: Sequence[str], cpu_ops: Sequence[str] = ()
) -> dict[str, Outcome]:
    """Run cases in one child. If it dies, a new one takes the cases that are left."""
    outcomes: dict[str, Outcome] = {}
    while left := [name for name in names if name not in outcomes]:
        facts, death, has_hung = _run_child(device, family, left, cpu_ops)
        for name in left:
            known = facts.get(name, {})
            if "fault" in known:
                outcomes[name] = Outcome(**known)
                continue
            # The cases before it may have used up the time, so it first gets a child to itself.
            if not has_hung or name == left[0]:
                outcomes[name] = Outcome(**known, fault=death)
            break
    return outcomes


def _run_child(
    device: str, family: str, names: list[str], cpu_ops: Sequence[str]
) -> tuple[dict[str, dict], str, bool]:
    """The facts that it gave of each case, how it ended, and whether it had to be stopped."""
    request = {"cases": CASES, "device": device, "family": family, "names": names}
    command = [sys.executable, "-P", "-m", worker.__name__, json.dumps(request)]
    environment = os.environ | {"ALNICO_NUM_THREADS": str(al.get_num_threads())}
    if cpu_ops:
        environment[CPU_OPS] = ",".join(cpu_ops)
    try:
        child = subprocess.run(command, env=environment, capture_output=True, timeout=SECONDS)
        output, death, has_hung = child.stdout, _describe_exit(child), False
    except subprocess.TimeoutExpired as expired:
        output, death, has_hung = expired.stdout or b"", f"hung for {SECONDS:g} s", True

    facts: dict[str, dict] = {}
    for line in output.decode(errors="replace").splitlines():
        if line.startswith(worker.MARK):
            name, more = json.loads(line.removeprefix(worker.MARK))
            facts.setdefault(name, {}).update(more)
    return facts, death, has_hung


def _describe_exit(child: subprocess.CompletedProcess[bytes]) -> str:
    code = child.returncode
    how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    last_words = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return ": ".join([how, *last_words])[:400]
