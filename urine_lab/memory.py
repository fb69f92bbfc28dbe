"""The allocator's settings for long numerical work."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Left alone, glibc returns each step's activations to the system, and getting them back takes a quarter of it."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 32 * 2**20)
