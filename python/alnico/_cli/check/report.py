"""The report of `alnico check`."""

import importlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import alnico as al
from alnico._cli.check import children
from alnico._cli.check.children import CPU_OPS, Outcome, run_cases
from alnico._cli.check.worker import TIMINGS
from alnico._core import VERSION, require_device


def check(device: str) -> bool:
    """Print how a device fares, and return whether every case passed."""
    require_device(device)
    print(f"alnico {VERSION}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(f"Checking {device} against the CPU at level 0. Devices: {', '.join(al.devices())}")
    has_passed = report_families(device)
    print(f"\n{_chip()}, {al.cpu_instruction_set()}, {al.get_num_threads()} threads")
    print(platform.platform())
    report_timings(device)
    return has_passed


def report_families(device: str) -> bool:
    """Run each case eagerly and compiled, against the CPU's unoptimised reference."""
    total, failures = 0, {}
    for family, cases in importlib.import_module(children.CASES).families().items():
        outcomes = run_cases(device, family, list(cases))
        faults = {name: outcome for name, outcome in outcomes.items() if outcome.fault}
        passed, verdict = len(cases) - len(faults), "FAILED" if faults else "ok"
        print(f"{family:14}{passed:3} of {len(cases):<3} {verdict}", flush=True)
        for name, outcome in faults.items():
            print(f"    {name}, {outcome.fault}", flush=True)
            failures[family, name] = outcome
        total += len(cases)
    print(f"{len(failures)} of {total} checks failed" if failures else f"All {total} checks passed")
    if failures and device == "metal":
        _report_workaround(failures)
    return not failures


def report_timings(device: str) -> None:
    """Time a few operations, on the device and beside it on the CPU."""
    names = list(importlib.import_module(children.CASES).workloads())
    columns = {each: run_cases(each, TIMINGS, names) for each in dict.fromkeys([device, "cpu"])}
    print(f"{'Rough times, in ms':24}", *(f"{each:>9}" for each in columns))
    for name in names:
        times = (outcomes[name].milliseconds for outcomes in columns.values())
        print(f"{name:24}", *(f"{'failed':>9}" if ms is None else f"{ms:9.3f}" for ms in times))


def _report_workaround(failures: dict[tuple[str, str], Outcome]) -> None:
    print("Looking for the operations at fault.", flush=True)
    given = os.environ.get(CPU_OPS, "").replace(",", " ").split()
    cpu_ops, remaining = given, []
    for (family, name), outcome in failures.items():
        if cure := _find_cure(family, name, outcome, cpu_ops):
            cpu_ops = cure
        else:
            remaining.append(name)
    if cpu_ops != given:
        print(f"To keep them on the CPU and go on:\n    export {CPU_OPS}={','.join(cpu_ops)}")
    if remaining:
        print(f"No such setting helps with: {'; '.join(remaining)}")


def _find_cure(family: str, name: str, outcome: Outcome, cpu_ops: list[str]) -> list[str] | None:
    """`cpu_ops`, with as few more as make a case pass."""

    def fault_with(*more: str) -> str | None:
        return run_cases("metal", family, [name], [*cpu_ops, *more])[name].fault

    if cpu_ops and not fault_with():
        return cpu_ops
    suspects = []
    for operation in dict.fromkeys(reversed(outcome.operations)):
        if operation in ("placeholder", "constant", *cpu_ops):
            continue
        fault = fault_with(operation)
        if not fault:
            return [*cpu_ops, operation]
        if CPU_OPS not in fault:  # Otherwise the setting cannot name it.
            suspects.append(operation)
    return [*cpu_ops, *suspects] if len(suspects) > 1 and not fault_with(*suspects) else None


def _chip() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    names = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return names[0] if names else platform.machine()
