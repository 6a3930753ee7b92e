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
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*args))
        except BaseException as error:
            outcome.set_exception(error)

    if sys.platform == "emscripten":
        _under_higher_limit(work)
    else:
        _in_thread(work, outcome)
    return outcome.result()


def _in_thread(work: Callable[[], None], outcome: Future[Any]) -> None:
    tracer = sys.gettrace()

    def traced() -> None:
        sys.settrace(tracer)
        work()

    thread = Thread(target=contextvars.copy_context().run, args=[traced], daemon=True)
    thread.start()
    while not outcome.done():
        try:
            wait([outcome], timeout=0.1)  # An interrupt from another thread gets in between waits.
        except KeyboardInterrupt:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )


def _under_higher_limit(work: Callable[[], object]) -> None:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _DEEP)
    # A finished frame keeps its caller's, and freeing thousands in a row overflows the stack.
    # A generator's frame lets go of its caller's, and so cuts that chain.
    next(work() for _ in range(1))
    sys.setrecursionlimit(limit)
