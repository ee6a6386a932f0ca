"""The frequencies of rotary embeddings, and the ways in which models stretch them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import alnico as al


@dataclass(frozen=True, eq=False)
class Rotary:
    """Pair `i` of a head's features turns by `frequencies[i]` radians from token to token.

    Dynamic NTK scaling slows them, by `dynamic_factor`, once a text outgrows `trained_length`.
    """

    frequencies: np.ndarray
    amplitude: float = 1.0
    dynamic_factor: float | None = None
    trained_length: int = 0

    def tables(self, positions: al.Tensor) -> tuple[al.Tensor, al.Tensor]:
        """The cosines and sines, (tokens, pairs), for float32 positions."""
        frequencies = al.asarray(self.frequencies, dtype=al.float32)
        if self.dynamic_factor is not None:
            excess = al.maximum((positions[-1] + 1) / self.trained_length - 1, 0)
            exponents = np.linspace(0, -1, len(self.frequencies), dtype=np.float32)
            frequencies = frequencies * (1 + self.dynamic_factor * excess) ** exponents
        angles = positions[:, None] * frequencies
        return al.cos(angles) * self.amplitude, al.sin(angles) * self.amplitude


def read_rotary(settings: Mapping[str, Any], depth: int, trained_length: int) -> Rotary:
    """From the `rope_parameters` of a Hugging Face configuration."""
    kind = settings.get("rope_type") or settings.get("type") or "default"
    base = float(settings["rope_theta"])
    if not 1 < base < math.inf:
        raise ValueError(f"expected a rotary base above 1, got {base}")
    size = round(depth * settings.get("partial_rotary_factor", 1))
    plain = base ** (-np.arange(0, size, 2) / size)
    if kind == "default":
        return Rotary(plain)
    if kind not in ("linear", "dynamic", "llama3", "yarn"):
        raise ValueError(f"the rotary scaling {kind!r} is not linear, dynamic, llama3 or yarn")

    original_length = settings.get("original_max_position_embeddings", trained_length)
    factor = float(settings["factor"] or trained_length / original_length)
    if not 0 < factor < math.inf:
        raise ValueError(f"expected a positive rotary factor, got {factor}")
    if kind == "linear":
        return Rotary(plain / factor)
    if kind == "dynamic":
        return Rotary(plain, dynamic_factor=factor, trained_length=trained_length)

    # Pairs that turned many times within the original length keep their pace. Those that turned
    # few times are slowed by the factor, and those in between get a blend.
    if kind == "llama3":
        turns = plain * original_length / math.tau
        slowed = np.interp(
            turns, [settings["low_freq_factor"], settings["high_freq_factor"]], [1, 0]
        )
        amplitude = 1.0
    else:
        first, last = (
            size / 2 * math.log(original_length / (turns * math.tau), base)
            for turns in (settings.get("beta_fast") or 32, settings.get("beta_slow") or 1)
        )
        if settings.get("truncate", True):
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, size - 1)
        slowed = np.clip((np.arange(len(plain)) - first) / ((last - first) or 1e-3), 0, 1)
        amplitude = settings.get("attention_factor") or _yarn_amplitude(settings, factor)
    return Rotary(plain * (1 - slowed + slowed / factor), float(amplitude))


def _yarn_amplitude(settings: Mapping[str, Any], factor: float) -> float:
    growth = 0.1 * math.log(max(factor, 1))
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        return (1 + growth * settings["mscale"]) / (1 + growth * settings["mscale_all_dim"])
    return 1 + growth
