"""The allocator's settings for long numerical work."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Left alone, glibc returns each step's activations to the system, and getting them back takes a quarter of it."""
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, 2**30)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 32 * 2**20)


def release_freed_memory() -> None:
    """Small results that stay behind cut the kept memory into pieces that no longer fit, so it would grow."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
