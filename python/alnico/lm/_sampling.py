"""Choosing the next token."""

import math
import operator

import numpy as np


class Sampler:
    """Draws from the `top_k` likeliest tokens, cut to the fewest that hold a share of `top_p`."""

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float, seed: int | None
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise ValueError(f"expected a 'temperature' of 0 or more, got {temperature}")
        if top_k is not None and operator.index(top_k) < 0:
            raise ValueError(f"expected a 'top_k' of 0 or more, got {top_k}")
        if not 0 < top_p <= 1:
            raise ValueError(f"expected a 'top_p' above 0 and at most 1, got {top_p}")
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed)

    def __call__(self, logits: np.ndarray) -> int:
        best = int(logits.argmax())  # The first NaN, if there is one.
        if not math.isfinite(logits[best]):
            raise ValueError(
                "the model's logits are not finite: its weights are damaged, "
                'or it needs precision="exact"'
            )
        if self._temperature == 0:
            return best
        count = min(self._top_k or len(logits), len(logits))
        candidates = np.argpartition(logits, -count)[-count:]
        candidates = candidates[np.lexsort((candidates, -logits[candidates]))]
        gaps = logits[candidates].astype(np.float64) - logits[best]
        totals = np.cumsum(np.exp(gaps / self._temperature))
        last = np.searchsorted(totals, self._top_p * totals[-1])
        return int(candidates[np.searchsorted(totals, self._random.random() * totals[last])])
