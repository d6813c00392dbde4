"""Holding this process's BLAS to one thread while we use threads or processes of our own."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _users, _limits = threading.Lock(), 0, ExitStack()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the limit covers it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first caller sets it and the last one to leave lifts it."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(_thread_pools().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
