"""Room for a deep recursion, without raising Python's recursion limit.

That limit is what turns an endless recursion into an error. Raised, it lets a recursion overflow
the machine's stack, which kills the process. But each thread has a stack and a count of its own,
so a recursion that is meant to be deep can go on in a new thread while the old one waits.

A browser has no threads, so there we do raise the limit. An overflow only ends the page's worker.
"""

import contextvars
import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")

_DEEP = 400
"""Frames at which a stack counts as deep. Python's usual limit is 1,000."""

_NEVER_FREED: list[object] = []
"""After an error each frame holds its caller's, and a browser cannot free thousands in a row."""


def stack_is_deep() -> bool:
    """Tell whether this thread's stack is nearly half used."""
    added = sys.getrecursionlimit() - 1_000 if sys.platform == "emscripten" else 0
    try:
        sys._getframe(added + _DEEP)
    except ValueError:
        return False
    return True


def on_new_stack(function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`, run in a new thread. A tracer and an interrupt follow it there."""
    if sys.platform == "emscripten":
        return _under_higher_limit(function, *args)
    outcome: Future[T] = Future()
    tracer = sys.gettrace()

    def work() -> None:
        sys.settrace(tracer)
        try:
            outcome.set_result(function(*args))
        except BaseException as error:
            outcome.set_exception(error)

    thread = Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    while not outcome.done():
        try:
            wait([outcome], timeout=0.1)  # An interrupt from another thread gets in between waits.
        except KeyboardInterrupt:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )
    return outcome.result()


def _under_higher_limit(function: Callable[..., T], *args: Any) -> T:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _DEEP)
    try:
        return function(*args)
    except BaseException:
        _NEVER_FREED.append(sys._getframe())
        raise
    finally:
        sys.setrecursionlimit(limit)
