"""Running a learner's code so that whatever it does ends in a report."""

import io
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

from minitvm.budget import STEPS, Budget, OutOfSteps, author
from minitvm.debug.report import Report, error_text, learners_frames, quote
from minitvm.ir import TensorType
from minitvm.ir.guards import VisitTooDeep
from minitvm.lessons.checker.charging import AnswersBudget
from minitvm.lessons.checker.judging import UNFINISHED, Wrong

MAX_PRINTED = 2_000

MAX_MEMORY = 256 * 2**20
"""Bytes that one attempt may take. A right answer needs a few million at most."""

TOO_DEEP = "The recursion went too deep (RecursionError)."


class Outcome(NamedTuple):
    """What some code returned, or else what went wrong; and the start of what it printed."""

    result: Any
    fault: Wrong | None
    printed: str


class _FirstPage(io.StringIO):
    """A stream that keeps only the start of what is written to it."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def write(self, text: str) -> int:
        room = self.size - self.tell()
        if room >= 0:
            super().write(text if len(text) <= room else f"{text[:room]}...\n")
        return len(text)


def attempt(
    function: Callable[[], Any],
    steps: int,
    kind: Callable[..., Budget] = Budget,
    most_printed: int = MAX_PRINTED,
) -> Outcome:
    """Call a function within a budget. Only `KeyboardInterrupt` gets out."""
    page, budget = _FirstPage(most_printed), kind(steps, memory=MAX_MEMORY)
    with redirect_stdout(page), redirect_stderr(page), warnings.catch_warnings(action="ignore"):
        try:
            return Outcome(budget.run(function), None, page.getvalue())
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return Outcome(None, _explain(error, budget), page.getvalue())


def _explain(error: BaseException, budget: Budget) -> Wrong:
    if isinstance(error, Wrong):
        return error
    frames = learners_frames(error)
    # Where a recursion is stopped is chance. The lines that are on the stack twice are its cause.
    counts = Counter((frame.filename, frame.lineno) for frame in frames)
    lines = {(frame.filename, frame.lineno): frame for frame in frames}
    cycle = quote([lines[place] for place in sorted(lines) if counts[place] > 1][:3])
    if isinstance(error, OutOfSteps):
        # The line that happened to be running says little, and differs from run to run.
        inside = f" Most of its steps were in `{name}`." if (name := error.busiest()) else ""
        advice = f"Look for an endless loop, or work done many times over.{inside}"
        return Wrong(str(error), advice, *cycle)
    if isinstance(error, NotImplementedError):
        return Wrong("There is a part still to write.", *quote(frames[-1:]))
    if isinstance(error, RecursionError):
        return Wrong(TOO_DEEP, *cycle)
    text = error_text(error)
    whose = (
        "the check"
        if isinstance(budget, AnswersBudget) and budget.is_judges(error)
        else "your code"
    )
    lines_shown = cycle if isinstance(error, VisitTooDeep) else quote(frames[-1:], whose)
    rows = [*lines_shown, {"Error": text}]
    if "ellipsis" in text:
        rows.append(UNFINISHED)
    elif "NoneType" in text:
        rows.append(_about_none(error))
    headline = (
        f"{whose.capitalize()} raised an error." if frames else "Your answer led to an error."
    )
    return Wrong(headline, *rows)


def _about_none(error: BaseException) -> str:
    """Say where a `None` may come from. It can be a missing `return`, or a `?` in a shape."""
    running = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    learners = [frame for frame in running if author(frame.f_code.co_filename) == "learner"]
    for frame in reversed(learners):
        for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
            value = frame.f_locals.get(name, ...)
            if value is None:
                return f"`{frame.f_code.co_name}` was given `None` for `{name}`."
            if _holds_none(value):
                return f"`{frame.f_code.co_name}` was given a `None` inside `{name}`."
    return "Some value is `None`. If it should not be, is a `return` missing?"


def _holds_none(value: object) -> bool:
    match value:
        case TensorType():
            return None in value.shape
        case list() | tuple():
            return any(item is None or _holds_none(item) for item in value[:100])
    return False


def try_out(function: Callable[[], Any], steps: int = 10 * STEPS) -> Any:
    """Return `function()`, or a `Report` if it fails or runs on.

    A cell that uses a learner's answer ends in `try_out(lambda: ...)`, so that an unsolved
    exercise stops neither Run All nor the kernel.
    """
    result, fault, printed = attempt(function, steps)
    print(printed, end="")
    return result if fault is None else Report(False, fault.message, fault.rows)


@contextmanager
def expect_error(kind: type[Exception]) -> Iterator[None]:
    """Show the error that a block raises, without a traceback. It is a failure if none comes."""
    from IPython.display import display

    try:
        yield
    except kind as error:
        report = Report(False, "This fails, as expected.", [{"Error": error_text(error)}])
        display(report)
    else:
        raise AssertionError(f"Expected {kind.__name__}, but nothing was raised.")
