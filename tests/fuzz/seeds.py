"""A pytest plugin that saves the executables which the tests compile, as seeds for the fuzzer."""

import re
from pathlib import Path

import alnico as al

MAX_BYTES = 16_000


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True, help="a folder for saved executables")


def pytest_configure(config):
    folder, seen, construct = config.option.seeds.resolve(), set(), al.Executable.__init__
    folder.mkdir(parents=True, exist_ok=True)

    def construct_and_save(self, compiled):
        construct(self, compiled)
        saved = compiled.to_bytes({})
        # One of each mix of operations, with known sizes and with unknown ones.
        kind = frozenset(re.findall(rb'op\\":\\"(\w+)|(symbol)', saved[:MAX_BYTES]))
        if len(saved) <= MAX_BYTES and kind not in seen:
            seen.add(kind)
            (folder / f"{len(seen)}.alnico").write_bytes(saved)

    al.Executable.__init__ = construct_and_save
