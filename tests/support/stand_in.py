"""Loads the stand-in for Metal, and lets tests see into it. See tests/metal/stand_in."""

import contextlib
import ctypes
import json
import os

import alnico as al

IS_LOADED = "METAL_STAND_IN" in os.environ
if IS_LOADED:
    _library = ctypes.CDLL(os.environ["METAL_STAND_IN"])
    _library.stand_in_status.restype = ctypes.c_char_p


def status():
    return json.loads(_library.stand_in_status())


def settled(name):
    """One of the counts, once all work is done."""
    al.synchronize("metal")
    found = status()
    assert found["violations"] == []
    return found.get(name, 0)


def inject(failure):
    """Makes one later call fail."""
    _library.stand_in_inject(failure.encode())


@contextlib.contextmanager
def macos(version):
    _library.stand_in_set_macos(version)
    try:
        yield
    finally:
        _library.stand_in_set_macos(26)


@contextlib.contextmanager
def gpu_family(family):
    _library.stand_in_set_gpu_family(family)
    try:
        yield
    finally:
        _library.stand_in_set_gpu_family(8)
