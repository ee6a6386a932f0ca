"""The decoder of every family, built as one graph from alnico's public functions."""

from functools import cached_property

import alnico as al
from alnico import Tensor, nn

from ._config import Config
from ._rotary import Rotary
from ._weights import Checkpoint, Matrix, Progress, Weights


def compile_decoder(
    checkpoint: Checkpoint,
    *,
    device: str,
    bits: int | None,
    context: int,
    precision: str,
    progress: Progress | None,
) -> al.Executable:
    """An executable that puts `tokens` in its cache from `start` on, and gives the next `logits`.

    MPSGraph's attention reads all the keys that it is given. So on Metal the shape of a third
    input, `span`, says how much of the cache to give it.
    """
    graph = al.Graph()
    inputs = [
        graph.placeholder(("count",), al.int64, "tokens"),
        graph.placeholder((), al.int64, "start"),
    ]
    span = None
    if device.startswith("metal"):
        inputs.append(graph.placeholder(("span",), al.bool, "span"))
        span = inputs[-1].shape[0]

    weights = Weights(checkpoint, graph, bits, progress)
    # The largest matrices come first, while there is most room for their passing copies.
    embedding, head = weights.embedding_and_head()
    is_float32 = isinstance(head, Tensor) and head.dtype.itemsize >= 4
    if is_float32 or precision == "exact":
        precision, dtype, cache_dtype = "exact", al.float32, al.float32
    elif device == "cpu":
        dtype, cache_dtype = al.float32, al.float16
    else:
        is_float16 = isinstance(head, Tensor) and head.dtype == al.float16
        dtype = cache_dtype = al.float16 if is_float16 else al.bfloat16

    decoder = Decoder(checkpoint.config, weights, graph, dtype, cache_dtype, context, span)
    logits = decoder(inputs[0], inputs[1], embedding, head)
    weights.require_all_used()
    return graph.compile(inputs, {"logits": logits}, device=device, precision=precision)


class Decoder:
    """Adds the layers to `graph`, reading each weight as it is reached."""

    def __init__(
        self,
        config: Config,
        weights: Weights,
        graph: al.Graph,
        dtype: al.DType,
        cache_dtype: al.DType,
        context: int,
        span: al.Size | None,
    ) -> None:
        self.config, self.weights, self.graph = config, weights, graph
        self.dtype, self.cache_dtype = dtype, cache_dtype
        self.context, self.span = context, span

    def __call__(self, tokens: Tensor, start: Tensor, embedding: Matrix, head: Matrix) -> Tensor:
        config = self.config
        positions = al.astype(start + al.arange(tokens.shape[0]), al.float32)
        tables = {
            rotary: self.rotary_tables(rotary, positions)
            for rotary in (config.rotary, config.windowed_rotary)
        }
        x = al.astype(nn.embedding(tokens, embedding), self.dtype) * config.embedding_scale
        for index, window in enumerate(config.windows):
            layer = f"model.layers.{index}"
            cos, sin = tables[config.windowed_rotary if window else config.rotary]
            normalized = self.norm(x, f"{layer}.input_layernorm")
            attended = self.attention(normalized, f"{layer}.self_attn", start, cos, sin, window)
            if index == len(config.windows) - 1:  # From here on, only the last token matters.
                x, attended = x[-1:], attended[-1:]
            branch = self.linear(attended, f"{layer}.self_attn", o_proj=config.width)
            if config.normalizes_branches:
                x = x + self.norm(branch, f"{layer}.post_attention_layernorm")
                branch = self.feed_forward(x, layer, "pre_feedforward_layernorm")
                x = x + self.norm(branch, f"{layer}.post_feedforward_layernorm")
            else:
                x = x + branch
                x = x + self.feed_forward(x, layer, "post_attention_layernorm")
        logits = al.astype(nn.linear(self.norm(x, "model.norm"), head), al.float32)[0]
        return al.tanh(logits / cap) * cap if (cap := config.logit_cap) else logits

    def attention(
        self, x: Tensor, name: str, start: Tensor, cos: Tensor, sin: Tensor, window: int | None
    ) -> Tensor:
        config = self.config
        count, heads, groups, depth = x.shape[0], config.heads, config.groups, config.depth
        projected = self.linear(
            x, name, q_proj=heads * depth, k_proj=groups * depth, v_proj=groups * depth
        )
        by_head = al.permute_dims(al.reshape(projected, (count, -1, depth)), (1, 0, 2))
        # Queries and keys go through the same steps, so they go together.
        queries_and_keys, values = by_head[:-groups], by_head[-groups:]
        if config.normalizes_heads:
            scales = [self.norm_weight(f"{name}.q_norm", depth)] * heads
            scales += [self.norm_weight(f"{name}.k_norm", depth)] * groups
            unit = nn.rms_norm(queries_and_keys, depth, eps=config.eps)
            queries_and_keys = unit * al.stack(scales)[:, None]
        rotated = nn.rotary_embedding(
            queries_and_keys, cos, sin, interleaved=config.interleaved, size=2 * cos.shape[-1]
        )
        attended = nn.cached_attention(
            rotated[:heads],
            self.cached(rotated[heads:], f"{name}.keys", start),
            self.cached(values, f"{name}.values", start),
            start,
            scale=config.attention_scale,
            window=window,
        )
        return al.reshape(al.permute_dims(attended, (1, 0, 2)), (count, heads * depth))

    def feed_forward(self, x: Tensor, layer: str, norm: str) -> Tensor:
        config, inner = self.config, self.config.feed_forward_width
        x = self.norm(x, f"{layer}.{norm}")
        both = self.linear(x, f"{layer}.mlp", gate_proj=inner, up_proj=inner)
        gated = config.activation(both[:, :inner]) * both[:, inner:]
        return self.linear(gated, f"{layer}.mlp", down_proj=config.width)

    def cached(self, new: Tensor, name: str, start: Tensor) -> Tensor:
        """Writes keys or values into a cache of their own, and gives that cache."""
        cache = self.graph.variable(self.empty_cache, name)
        updated = al.slice_update(cache, al.astype(new, cache.dtype), [start], axes=1)
        whole = self.graph.assign(cache, updated)
        return whole if self.span is None else whole[:, : self.span]

    @cached_property
    def empty_cache(self) -> Tensor:
        """Made only once a layer's weights have borne out the configuration's sizes."""
        shape = (self.config.groups, self.context, self.config.depth)
        return al.zeros(shape, dtype=self.cache_dtype)

    def linear(self, x: Tensor, module: str, **sizes: int) -> Tensor:
        """The results of the named linear layers of `module`, side by side."""
        weights = self.weights
        rows = {f"{module}.{name}.weight": size for name, size in sizes.items()}
        products = [nn.linear(x, matrix) for matrix in weights.matrices(rows, x.shape[-1])]
        y = al.astype(al.concat(products, axis=-1) if products[1:] else products[0], self.dtype)
        biases = {f"{module}.{name}.bias": size for name, size in sizes.items()}
        if any(name in weights for name in biases):
            y = y + al.astype(al.concat([weights.vector(*b) for b in biases.items()]), self.dtype)
        return y

    def norm(self, x: Tensor, name: str) -> Tensor:
        width = self.config.width
        return nn.rms_norm(x, width, self.norm_weight(name, width), self.config.eps)

    def norm_weight(self, name: str, size: int) -> Tensor:
        stored = self.weights.vector(f"{name}.weight", size)
        return al.astype(stored + self.config.norm_offset, self.dtype)

    def rotary_tables(self, rotary: Rotary, positions: Tensor) -> list[Tensor]:
        return [al.astype(table, self.dtype) for table in rotary.tables(positions)]
