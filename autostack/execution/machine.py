"""This machine's cores and memory."""

import ctypes
from contextlib import suppress
from pathlib import Path

LONG_SECONDS = 0.5  # of work, after which paging the freed memory in again costs next to nothing


def free_memory() -> float:
    """In bytes: the machine's, or a container's if that is less."""
    import psutil

    limits = [psutil.virtual_memory().available]
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()) - psutil.Process().memory_info().rss)
    return min(limits)


def core_count(jobs: int | None) -> int:
    if jobs is not None and jobs > 0:
        return jobs
    from joblib import cpu_count

    return cpu_count()


def release_memory() -> None:
    """glibc keeps what was freed between live objects until it is asked. Other systems have no such call."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
