"""Telling an answer's steps from its judge's, which may compile whole networks to compare with."""

import inspect
import time
from traceback import walk_tb
from types import FrameType
from typing import Any

from minitvm.budget import Budget, OutOfSteps, author, memory_in_use

JUDGE_STEPS = 50_000_000
"""What a judge may take for its own work on one case."""


class AnswersBudget(Budget):
    """Charges steps and memory only from a call of the answer's code until that call returns.

    The answer's code is the candidate's own, and any other of a learner's that is not in the
    judge's module or package.
    """

    def __init__(self, candidate: Any, judge: Any, limit: int, memory: int) -> None:
        super().__init__(limit, memory=memory)
        classes = inspect.getmro(candidate) if isinstance(candidate, type) else ()
        functions = [candidate, *[x for each in classes for x in vars(each).values()]]
        self._codes = {x.__code__ for x in functions if inspect.isfunction(x)}
        self._judges_package = _package(getattr(judge, "func", judge).__module__)
        self._judges_steps = 0
        self._answer: FrameType | None = None  # Its outermost call that is under way.

    def is_judges(self, error: BaseException) -> bool:
        """Tell whether an error was raised with none of the answer's code under way."""
        return not any(self._is_the_answers(frame) for frame, _ in walk_tb(error.__traceback__))

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self._answer is None and self._is_the_answers(frame):
            self._answer = frame
            if time.perf_counter() > self._memory_measured_at + 0.001:
                self._memory_at_start = memory_in_use()
                self._memory_measured_at = time.perf_counter()
        return super()._on_call(frame, event, arg)

    def _is_the_answers(self, frame: FrameType) -> bool:
        if author(frame.f_code.co_filename) != "learner":
            return False
        package = _package(frame.f_globals.get("__name__"))
        return frame.f_code in self._codes or package != self._judges_package

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self._answer is not None or self.complaint:
            if event == "return" and frame is self._answer:
                self._answer = None
            return super()._on_line(frame, event, arg)
        self._judges_steps += 1
        if self._judges_steps > JUDGE_STEPS:
            self.complaint = f"The check's own work on it passed {JUDGE_STEPS:,} steps."
            raise OutOfSteps(self)
        return self._on_line


def _package(module: object) -> str:
    return str(module).partition(".")[0]
