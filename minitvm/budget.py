"""A budget of steps, which stops an endless loop however fast or busy the machine is.

A step is a line of the learner's or a lesson's code, or a call within the compiler. Time spent in
other libraries is not counted, and one long call into C cannot be stopped. A budget also stops
code that takes ever more memory, and holds recursion to a depth that the machine's stack bears.
"""

import ctypes
import dis
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Literal, TypeVar

from minitvm import transform
from minitvm.ir import IRModule

STEPS = 200_000
"""The usual budget for one case. Typing and running a random program takes about 5,000."""

PASS_STEPS = 3_000_000
"""The budget for one pass of a learner's, in `pipeline` and `bisect`."""

MEMORY = 4 * 2**30
"""Bytes by which code within a budget may grow the process, unless the budget sets fewer."""

FRAMES = 1_000
"""Nested calls that code within a budget may make. Jupyter's own limit varies, and is higher."""

T = TypeVar("T")
_RUNNING: ContextVar["Budget | None"] = ContextVar("budget", default=None)
_PACKAGE = Path(__file__).parent
_STANDARD_LIBRARY = Path(dis.__file__).parent
# Python 3.11 compiles `while True: pass` to this, and reports no line for it.
_JUMP_TO_ITSELF = bytes([dis.opmap["JUMP_BACKWARD"], 1])


@cache
def author(filename: str) -> Literal["learner", "lesson", "compiler", "library"]:
    """Tell whose code is in a file. Whatever is neither ours nor installed is the learner's."""
    path = Path(filename)
    if path.is_relative_to(_PACKAGE / "lessons" / "checker") or filename == __file__:
        return "library"
    if path.is_relative_to(_PACKAGE / "lessons"):
        return "lesson"
    if path.is_relative_to(_PACKAGE):
        return "compiler"
    standard = filename.startswith("<frozen") or path.is_relative_to(_STANDARD_LIBRARY)
    installed = {"site-packages", "dist-packages"}.intersection(path.parts)
    return "library" if standard or installed else "learner"


class Budget:
    """Runs code for at most `limit` steps. Afterwards `used` says how many it took.

    The count varies a little between Python versions: judge by it with a wide margin, and keep it
    out of saved outputs. Steps within a nested budget are charged to that one alone.
    `watch` is called at each line. With it, the compiler's lines are steps too.
    `memory` is in bytes, and a nested budget has no more than the one around it.
    """

    def __init__(
        self,
        limit: int = STEPS,
        watch: Callable[[FrameType], None] | None = None,
        memory: int = MEMORY,
    ) -> None:
        self.limit = limit
        self.watch = watch
        self.memory = memory
        self.used = 0
        self.complaint = ""  # Why the code must stop, once it must.
        self.late_steps: Counter[CodeType] = Counter()  # Where the second half of them went.
        self._base: FrameType | None = None
        self._memory_at_start = 0
        self._memory_measured_at = 0.0

    def run(self, function: Callable[..., T], /, *args: Any) -> T:
        """Return `function(*args)`, or raise `OutOfSteps`."""
        if outer := _RUNNING.get():
            self.memory = min(self.memory, outer.memory)
        self._base, self._memory_at_start = sys._getframe(), memory_in_use()
        self._memory_measured_at = time.perf_counter()
        tracer, recursion_limit = sys.gettrace(), sys.getrecursionlimit()
        sys.setrecursionlimit(len(_frames()) + FRAMES)
        _RUNNING.set(self)
        sys.settrace(self._on_call)
        try:
            result = function(*args)
        finally:
            _RUNNING.set(outer)
            sys.settrace(tracer)
            sys.setrecursionlimit(recursion_limit)
            self._base = None
        if self.complaint:
            raise OutOfSteps(self)
        return result

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        whose = author(frame.f_code.co_filename)
        if whose == "compiler" and not self.watch:
            self._on_line(frame, "line", None)
        elif whose != "library":
            frame.f_trace_opcodes = _JUMP_TO_ITSELF in frame.f_code.co_code
            return self._on_line
        return None

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event in ("line", "opcode"):
            self.used += 1
            if 2 * self.used > self.limit:
                self.late_steps[frame.f_code] += 1
            if self.used > self.limit:
                self.complaint = f"It did not finish within {self.limit:,} steps."
            elif time.perf_counter() > self._memory_measured_at + 0.001:
                self._measure_memory()
            if self.complaint:
                raise OutOfSteps(self)
            if self.watch:
                self.watch(frame)
        return self._on_line

    def _measure_memory(self) -> None:
        # Filling memory takes time, so once a millisecond is often enough.
        if memory_in_use() - self._memory_at_start > self.memory:
            self.complaint = f"It took more than {self.memory >> 20:,} MiB of memory."
        self._memory_measured_at = time.perf_counter()

    def _resume(self) -> None:
        """Trace the running code again. Python stops tracing once a tracer has raised."""
        if _RUNNING.get() is self:
            for frame in takewhile(lambda frame: frame is not self._base, _frames()):
                if author(frame.f_code.co_filename) in ("learner", "lesson"):
                    frame.f_trace = self._on_line
            sys.settrace(self._on_call)


def _frames() -> list[FrameType]:
    """List the calls under way in this thread, innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]


@cache
def _process(pid: int) -> Any:
    import psutil

    return psutil.Process(pid)


def memory_in_use() -> int:
    """Count the bytes that this process has taken."""
    if sys.platform == "emscripten":  # In a browser, this is the size of all that C has taken.
        return int(ctypes.CDLL(None).sbrk(0))
    return int(_process(os.getpid()).memory_info().rss)


class OutOfSteps(BaseException):
    """The budget is spent. This is no `Exception`, so that `except Exception` lets it pass."""

    def __init__(self, budget: Budget) -> None:
        super().__init__(budget.complaint)
        self._budget = budget

    def busiest(self) -> str | None:
        """Name the learner's function in which most of the last steps went."""
        for code, _ in self._budget.late_steps.most_common():
            if author(code.co_filename) == "learner" and code.co_name.isidentifier():
                return code.co_name
        return None

    def __del__(self) -> None:
        # If the code is still running, a bare `except:` has swallowed this. Stop it again.
        self._budget._resume()


def is_built_in(a_pass: object) -> bool:
    """Tell whether this is one of the compiler's passes. A `Sequential` may hold anyone's."""
    kind = type(a_pass)
    return getattr(transform, kind.__name__, None) is kind and kind is not transform.Sequential


def run_within_budget(a_pass: transform.Pass, mod: IRModule) -> IRModule:
    """Run a pass that may never end. The built-in ones do end, and so are left to run freely."""
    return a_pass(mod) if is_built_in(a_pass) else Budget(PASS_STEPS).run(a_pass, mod)
