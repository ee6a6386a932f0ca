"""Continue a text with GPT-2, from its safetensors weights. The key/value cache is in variables."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import alnico as al
from _common import model_file, positive, run
from alnico import nn

MODEL = "openai-community/gpt2"
# Attention reads the cache up to the next multiple of this, so few sizes need a plan.
WINDOW_STEP = 64


class GPT2:
    """The network, and what it has read so far."""

    def __init__(self, model: str = MODEL, device: str = "cpu", precision: str = "exact") -> None:
        config = json.loads(Path(model_file(model, "config.json")).read_bytes())
        stored = al.load_safetensors(model_file(model, "model.safetensors"))
        try:
            self.context, self.end = config["n_positions"], config["eos_token_id"]
            self._heads, self._eps = config["n_head"], config["layer_norm_epsilon"]
            shape = self._heads, self.context, config["n_embd"] // self._heads
            self._cache = [
                (al.Variable(al.zeros(shape)), al.Variable(al.zeros(shape)))
                for _ in range(config["n_layer"])
            ]
            weights = {name.removeprefix("transformer."): x for name, x in stored.items()}
            self._step = al.jit(lambda *inputs: self._logits(weights, *inputs)).compile(
                al.Spec(("count",), al.int64),
                al.Spec(("count",), al.int64),
                al.Spec(("window",), al.int64),
                device=device,
                precision=precision,
            )
        except KeyError as name:
            raise ValueError(f"'{model}' is not GPT-2: it has no {name}") from None

    def read(self, tokens: list[int], start: int) -> al.Tensor:
        """Stores tokens from position `start` on, and gives the logits of the next one."""
        end = start + len(tokens)
        window = min(-(-end // WINDOW_STEP) * WINDOW_STEP, self.context)
        return self._step(np.array(tokens), np.arange(start, end), np.arange(window))[0]

    def generate(self, prompt: list[int], temperature: float = 0) -> Iterator[int]:
        """The tokens that follow, up to the end of the text or of the context."""
        tokens, start = prompt or [self.end], 0
        if len(tokens) >= self.context:
            raise ValueError(
                f"the prompt has {len(tokens)} tokens; the limit is {self.context - 1}"
            )
        while start + len(tokens) < self.context:
            logits = self.read(tokens, start)
            if temperature:  # The largest after Gumbel noise is a sample of the softmax.
                logits = logits / temperature - al.log(
                    -al.log(al.random.uniform(size=logits.shape))
                )
            start, tokens = start + len(tokens), [int(al.argmax(logits))]
            if tokens[0] == self.end:
                return
            yield tokens[0]

    def _logits(
        self,
        weights: dict[str, al.Tensor],
        tokens: al.Tensor,
        positions: al.Tensor,
        slots: al.Tensor,
    ) -> al.Tensor:
        def dense(name: str, x: al.Tensor) -> al.Tensor:
            return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def norm(name: str, x: al.Tensor) -> al.Tensor:
            scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
            return nn.layer_norm(x, scale.shape, scale, shift, self._eps)

        count, window, visible = tokens.shape[0], slots.shape[0], slots <= positions[:, None]
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
        for layer, (keys, values) in enumerate(self._cache):
            mixed = dense(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
            query, key, value = al.permute_dims(
                al.reshape(mixed, (count, 3, self._heads, -1)), (1, 2, 0, 3)
            )
            keys[:, positions] = key
            values[:, positions] = value
            heads = nn.scaled_dot_product_attention(
                query, keys[:, :window], values[:, :window], visible
            )
            x = x + dense(f"h.{layer}.attn.c_proj", al.reshape(al.swapaxes(heads, 0, 1), x.shape))
            hidden = nn.gelu(
                dense(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x)), approximate="tanh"
            )
            x = x + dense(f"h.{layer}.mlp.c_proj", hidden)
        return norm("ln_f", x[-1]) @ weights["wte.weight"].T


def generate(args: argparse.Namespace) -> None:
    if not args.temperature >= 0:
        raise ValueError(f"the temperature must be at least 0, got {args.temperature}")
    tokenizer = Tokenizer.from_file(model_file(args.model, "tokenizer.json"))
    model, decoder, times = (
        GPT2(args.model, args.device, args.precision),
        DecodeStream(skip_special_tokens=False),
        [],
    )
    al.random.seed(args.seed)
    tokens = model.generate(tokenizer.encode(args.prompt).ids, args.temperature)
    for _, token in zip(range(args.tokens), tokens, strict=False):
        print(
            "" if times else args.prompt,
            decoder.step(tokenizer, token) or "",
            sep="",
            end="",
            flush=True,
        )
        times.append(time.perf_counter())
    print()
    if len(times) > 1:
        print(f"{np.median(np.diff(times)) * 1e3:.1f} ms per token", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog='example: generate.py "Once upon a time"'
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="A magnet is", help="the text to continue")
    add("-n", "--tokens", type=positive, default=60, help="the most tokens to add (default: 60)")
    add("-t", "--temperature", type=float, default=0, help="0, the default, takes the likeliest")
    add("--seed", type=int, default=0, help="for a temperature above 0 (default: 0)")
    add(
        "--model",
        default=MODEL,
        help="a Hugging Face repository, or a folder (default: %(default)s)",
    )
    add("--device", default="cpu", help="such as cuda (default: cpu)")
    add("--precision", default="exact", help="or float16, which is quicker on a GPU")
    run(generate, parser)
