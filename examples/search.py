"""Find the lines of a text file that are closest in meaning to a question.

The sentence encoder all-MiniLM-L6-v2 is imported from ONNX and run by alnico on the CPU.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tqdm import tqdm

import alnico as al
import alnico.onnx
from _common import model_file, positive, run

MODEL = "Xenova/all-MiniLM-L6-v2"
SAMPLE_FILE = Path(__file__).with_name("sentences.txt")
SAMPLE_QUERIES = ["I can't log in", "how do I sleep better?", "training a young dog"]
MAX_TOKENS = 256  # The length that the model was published with. Longer lines are cut.
BATCH = 16


class Encoder:
    """Turns sentences into unit vectors, whose dot products measure how alike they are."""

    def __init__(self, model: str) -> None:
        self.tokenizer = Tokenizer.from_file(model_file(model, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        network = alnico.onnx.load(model_file(model, "onnx/model.onnx"))

        # The imported network is inlined, so that pooling is compiled along with it.
        graph = al.Graph()
        self.names = [port.name for port in network.inputs]
        inputs = {n: graph.placeholder(("batch", "length"), al.int64, name=n) for n in self.names}
        weights = al.astype(inputs["attention_mask"], al.float32)[..., None]
        total = al.sum(network(**inputs)[0] * weights, axis=1)
        unit = total / al.sqrt(al.sum(total * total, axis=1, keepdims=True))
        self.executable = graph.compile(list(inputs.values()), [unit])

    def __call__(self, sentences: list[str]) -> np.ndarray:
        # Sentences of like length share a batch, so that little of it is padding.
        order = np.argsort([len(sentence) for sentence in sentences])
        vectors = []
        with tqdm(total=len(order), unit=" lines", delay=1, leave=False, disable=None) as progress:
            for start in range(0, len(order), BATCH):
                vectors.append(self._encode([sentences[i] for i in order[start : start + BATCH]]))
                progress.update(len(vectors[-1]))
        return np.concatenate(vectors)[np.argsort(order)]

    def _encode(self, sentences: list[str]) -> np.ndarray:
        batch = self.tokenizer.encode_batch(sentences)
        inputs = {
            "input_ids": np.array([tokens.ids for tokens in batch]),
            "attention_mask": np.array([tokens.attention_mask for tokens in batch]),
            "token_type_ids": np.array([tokens.type_ids for tokens in batch]),
        }
        return self.executable(*(inputs[name] for name in self.names))[0].numpy()


def read_lines(path: Path, encoding: str) -> dict[int, str]:
    """The lines that hold text, by their numbers."""
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError:
        raise ValueError(
            f"'{path}' is not {encoding} text; name its encoding with --encoding"
        ) from None
    lines = {
        number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()
    }
    if not lines:
        raise ValueError(f"'{path}' has no text to search")
    return lines


def search(args: argparse.Namespace) -> None:
    if args.file and not args.queries:
        raise ValueError(f"give a query to look for in '{args.file}'")
    lines = read_lines(args.file or SAMPLE_FILE, args.encoding)
    numbers, width = list(lines), len(str(max(lines)))
    encode = Encoder(args.model)
    start = time.perf_counter()
    vectors = encode(list(lines.values()))
    print(
        f"Encoded {len(lines):,} lines in {time.perf_counter() - start:.2f} s "
        f"({al.cpu_instruction_set()} kernels, {al.get_num_threads()} threads)",
        file=sys.stderr,
    )
    queries = args.queries or SAMPLE_QUERIES
    for query, scores in zip(queries, encode(queries) @ vectors.T, strict=True):
        print(f"\n{query}")
        for i in np.argsort(-scores, kind="stable")[: args.top]:
            print(f"  {scores[i]:5.2f}  line {numbers[i]:<{width}}  {lines[numbers[i]]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog='example: search.py --file notes.txt "where did I park?"'
    )
    add = parser.add_argument
    add("queries", nargs="*", metavar="query", help="what to look for (default: a few samples)")
    add("-f", "--file", type=Path, help="a text file, a passage per line (default: a built-in one)")
    add("-k", "--top", type=positive, default=3, help="matches to show for each query (default: 3)")
    add("--encoding", default="utf-8-sig", help="the file's encoding (default: UTF-8)")
    add(
        "--model",
        default=MODEL,
        help="a Hugging Face repository, or a folder, with onnx/model.onnx and tokenizer.json "
        "(default: %(default)s)",
    )
    run(search, parser)
