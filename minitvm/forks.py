"""Staying usable after a fork, which is how `multiprocessing` may start a process.

Only the thread that forks lives on in the child. A lock that another thread held at that moment
would stay locked there for ever. So a fork first waits for each of our locks, and takes it.

`logging` and `concurrent.futures` do the same with theirs, and an import that we wait for may need
those. We load both before we register, since the last to register is the first to take its locks.
"""

import concurrent.futures.thread  # noqa: F401
import functools
import logging  # noqa: F401
import os
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")

IMPORTING = RLock()
"""Held while the back end is imported, since Python locks each module that it is importing."""

LOCKS: list[Any] = [IMPORTING]
"""The locks that a fork takes, in this order. A module that has one adds it."""


def late_import(name: str) -> Any:
    """Import a module that is first needed when other threads may be running."""
    with IMPORTING:
        return import_module(name)


class cached_property(functools.cached_property[T]):
    """Python's own, without the lock that it has in Python 3.11."""

    def __init__(self, method: Callable[[Any], T]) -> None:
        super().__init__(method)
        self.lock = nullcontext()


def _take_locks() -> None:
    for lock in LOCKS:
        lock.__enter__()


def _release_locks() -> None:
    for lock in LOCKS:
        lock.__exit__(None, None, None)


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(
        before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
