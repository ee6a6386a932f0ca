"""Damages a GGUF file's header, and the JSON of a sharded folder, for the given number of seconds.

Each result must run, or be refused quickly with an ordinary error.
"""

import json
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import gguf

import alnico as al
from _gguf_files import add_byte_level_tokenizer, write_gguf
from alnico import lm
from language_models import seeded

REFUSALS = ValueError, NotImplementedError, OSError, MemoryError
MOST_SECONDS = 5
NUMBERS = 0, 1, 2, 3, 7, 31, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**40, 2**63, 2**64 - 1
VALUES = *NUMBERS, -1, 0.5, float("nan"), None, True, "", "x", ".", "a\0b", "../x", [], [1], {}


def damaged_bytes(rng, data, header_bytes):
    data, at = bytearray(data), rng.randrange(header_bytes)
    if rng.random() < 0.05:
        return data[: rng.choice([at, rng.randrange(len(data))])]
    width = rng.choice([1, 1, 4, 8])
    number = rng.choice([*NUMBERS, data[at] + 1, rng.randrange(256)])
    data[at : at + width] = (number % 256**width).to_bytes(width, "little")
    return data


def damaged_json(rng, value):
    if not isinstance(value, dict) or not value or rng.random() < 0.05:
        return rng.choice(VALUES)
    key = rng.choice(list(value))
    if rng.random() < 0.15:
        return {name: item for name, item in value.items() if name != key}
    return value | {key: damaged_json(rng, value[key])}


def run(source):
    lm.load(source, context=16).feed([2, 3]).numpy()


def fault_of(source):
    """What is wrong with how the model is loaded and run, if anything is."""
    start = time.monotonic()
    try:
        run(source)
    except REFUSALS:
        pass
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return "too slow" if time.monotonic() - start > MOST_SECONDS else None


def main(seconds, folder):
    settings, _ = seeded(folder, shard_size="100KB")
    single = write_gguf(
        folder / "model.gguf",
        settings,
        al.load_safetensors(folder).items(),
        "Q4_0",
        lambda writer: add_byte_level_tokenizer(writer, folder, "gpt-2"),
    )
    header_bytes = gguf.GGUFReader(single).data_offset
    files = single, folder / "model.safetensors.index.json", folder / "config.json"
    originals = {file: file.read_bytes() for file in files}
    for intact in single, folder:  # If these were refused, every damaged one would pass.
        run(intact)

    faults, seed, deadline = set(), 0, time.monotonic() + seconds
    while time.monotonic() < deadline:
        rng = random.Random(seed := seed + 1)
        (file,) = rng.choices(files, [4, 1, 1])
        if file == single:
            file.write_bytes(damaged_bytes(rng, originals[file], header_bytes))
        else:
            file.write_text(json.dumps(damaged_json(rng, json.loads(originals[file]))))
        if (fault := fault_of(single if file == single else folder)) and fault not in faults:
            faults.add(fault)
            print(f"seed {seed}, {file.name}: {fault}", flush=True)
        file.write_bytes(originals[file])
    print(f"{seed} files, {len(faults)} kinds of fault")
    return bool(faults)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(float(sys.argv[1]), Path(name)))
