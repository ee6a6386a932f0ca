"""Telling, on each call of a compiled module, which of its weights may stay packed.

A write through `.data` changes no version. But any write ends a storage's copy-on-write state, so
packed weights are put in that state. Some reads end it too, and a checksum tells those apart.
"""

import contextlib
import ctypes
import zlib
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import torch

# Weights that have changed are packed again once they have stayed the same for so many calls. Each
# further change doubles that, so that packing never takes most of the time.
_FIRST_PATIENCE = 4
_MOST_PATIENCE = 1024


class Watch:
    """The weights of one module: by position those that are packed, and what they held then."""

    # How often any watch has made a storage copy-on-write, which hides earlier writes from others.
    _markings = 0

    def __init__(self, packs_at_once: bool) -> None:
        self.packed: dict[int, tuple[Hashable, int]] = {}
        self._patience = 0 if packs_at_once else 1
        self._quiet_calls = 0
        self._versions: list[Hashable] = []
        self._settled: object = None

    def update(self, weights: Sequence[torch.Tensor]) -> bool:
        """Looks at the weights of a call, and returns whether `packed` has changed."""
        addresses = list(map(torch.Tensor.const_data_ptr, weights))
        if self._settled == (Watch._markings, addresses) and all(
            map(torch._C._is_cow_tensor, map(weights.__getitem__, self.packed))
        ):
            return False
        watched = {i: x for i, x in enumerate(weights) if _shows_writes(x)}
        has_changed = self._drop_stale(watched) or self._pack_quiet(watched)
        self._settled = (Watch._markings, addresses) if len(self.packed) == len(watched) else None
        return has_changed

    def _drop_stale(self, weights: dict[int, torch.Tensor]) -> bool:
        stale = [
            i
            for i, (version, checksum) in self.packed.items()
            if i not in weights
            or version != _version(weights[i])
            or checksum != _checksum(weights[i])
        ]
        for i in stale:
            del self.packed[i]
        if stale:
            self._patience = min(max(2 * self._patience, _FIRST_PATIENCE), _MOST_PATIENCE)
            self._versions = []
        return bool(stale)

    def _pack_quiet(self, weights: dict[int, torch.Tensor]) -> bool:
        versions = [_version(x) for i, x in weights.items() if i not in self.packed]
        self._quiet_calls = self._quiet_calls + 1 if versions == self._versions else 0
        self._versions = versions
        if not versions or self._quiet_calls < self._patience:
            return False
        self.packed = {i: (_version(x), _checksum(x)) for i, x in weights.items()}
        return True


def peek(x: torch.Tensor) -> torch.Tensor:
    """A weight's elements on the CPU, to be read at once.

    Giving the weight itself to another library would count as a write.
    """
    if not x.is_cpu or x.is_conj() or x.is_neg() or x.numel() == 0:
        return x.detach().to("cpu", copy=True)
    count = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    memory = (ctypes.c_char * (count * x.element_size())).from_address(x.const_data_ptr())
    return torch.frombuffer(memory, dtype=x.dtype).as_strided(x.shape, x.stride())


def _shows_writes(x: torch.Tensor) -> bool:
    """Not if NumPy, a file or another process shares the memory."""
    storage = x.untyped_storage()
    return storage.resizable() and not (x.is_cpu and storage.is_shared())


def _version(x: torch.Tensor) -> Hashable:
    return x.untyped_storage()._cdata, x.storage_offset(), 0 if x.is_inference() else x._version


def _checksum(x: torch.Tensor) -> int:
    storage = x.untyped_storage()
    notes = vars(storage)
    if "alnico_checksum" not in notes or not torch._C._is_cow_tensor(x):
        Watch._markings += 1
        torch._lazy_clone(x)
        whole = torch.empty(0, dtype=torch.uint8, device=x.device).set_(storage)
        notes["alnico_checksum"] = zlib.crc32(peek(whole).numpy())
    checksum: int = notes["alnico_checksum"]
    return checksum


def unmap(weights: Iterable[torch.Tensor]) -> None:
    """Moves weights that lie in a private mapping of a file into PyTorch's own memory.

    That is where safetensors leaves them, and there a write would not show.
    """
    foreign = [x for x in weights if x.is_cpu and not x.untyped_storage().resizable()]
    mappings = _private_mappings() if foreign else []
    for x in foreign:
        if any(x.const_data_ptr() in mapping for mapping in mappings):
            with torch.inference_mode(x.is_inference()):
                x.data = x.detach().clone()


def _private_mappings() -> list[range]:
    mappings = []
    with contextlib.suppress(OSError):  # Only Linux lists them.
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, rights, _, _, inode, *_ = line.split()
            if rights.endswith(b"p") and int(inode):
                mappings.append(range(*(int(end, 16) for end in span.split(b"-"))))
    return mappings
