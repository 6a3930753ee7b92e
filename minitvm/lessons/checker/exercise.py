"""The kinds of exercise: `Check` tries an answer on our cases, and `Pin` tries the learner's."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from types import UnionType
from typing import Any, Union, get_args, get_origin

from hypothesis.strategies import SearchStrategy

from minitvm.budget import STEPS, Budget
from minitvm.debug.report import Report, Row, show
from minitvm.errors import plural
from minitvm.ir import Expr, ExprMutator
from minitvm.lessons.checker import authorship
from minitvm.lessons.checker.attempt import attempt
from minitvm.lessons.checker.cells import in_notebook, last_mishap
from minitvm.lessons.checker.charging import AnswersBudget
from minitvm.lessons.checker.judging import Judge, fresh
from minitvm.lessons.checker.search import search

MAX_INPUTS = 50
"""Inputs in one answer to a `Pin`."""

CHECK_STEPS = 10 * STEPS
"""The budget for one case of a `Check`. It is there to stop an endless loop, not a slow answer."""


@dataclass(frozen=True, eq=False, repr=False)
class Exercise(ABC):
    """A task in a notebook. Call it on an answer to get a `Report`.

    `id` is `<lesson>.<word>`, and `answer` is the global name that the answer cell defines.
    `kind` is the type of an answer, `steps` the budget for one case, and `show` writes a case.
    """

    id: str
    answer: str
    judge: Judge
    _: KW_ONLY
    kind: Any = Callable
    steps: int = STEPS
    show: Callable[[Any], str] = show

    @property
    def lesson(self) -> str:
        """The name of the lesson's module."""
        return self.id.partition(".")[0]

    def __repr__(self) -> str:
        return f"<exercise {self.id}: call it on {self.answer}>"

    def __call__(self, candidate: Any) -> Report:
        mishap = last_mishap(self.answer, candidate)
        if mishap and mishap.left_over:
            return _not_yet(mishap.advice)
        report = self._verdict(candidate)
        return replace(report, rows=[mishap.advice, *report.rows]) if mishap else report

    def _verdict(self, candidate: Any) -> Report:
        if candidate is None or candidate is ...:
            return _not_yet(f"Write your answer as `{self.answer}`, and run its cell again.")
        if complaint := _wrong_kind(self.answer, candidate, self.kind):
            return _not_yet(complaint)
        report = self._assess(candidate)
        refusal = self._borrowed(candidate) if report.passed else None
        return report if refusal is None else refusal

    def _borrowed(self, candidate: Any) -> Report | None:
        """Refuse an answer that passes on our code. Outside a notebook, `lesson.after` may."""
        lesson, code = sys.modules.get(f"minitvm.lessons.{self.lesson}"), self.code_in(candidate)
        if not in_notebook() and candidate is getattr(lesson, "after", None):
            return None
        if authorship.is_the_courses(code, self if in_notebook() else None):
            return _not_yet("This works, but it is the course's own code, so it earns no mark.")
        ours = authorship.stands_in_for(code)
        if ours and (code is not candidate or self._assess(ours).passed):
            return _not_yet(*authorship.nothing_written(code.__name__, code, ours))
        slip = authorship.misspelling(code)
        return _not_yet(slip) if slip else None

    def remark(self, candidate: Any) -> str:
        """Say what a teacher should know of a right answer, beyond that it passed."""
        return ""

    def code_in(self, candidate: Any) -> Any:
        """Return the part of an answer that earns a mark only if the student wrote it."""
        return candidate

    @abstractmethod
    def _assess(self, candidate: Any) -> Report:
        """Judge an answer that is of the right kind."""

    def _budget(self, candidate: Any) -> Callable[..., Budget]:
        """Choose what counts the steps. With this one, all that a case leads to is counted."""
        return Budget

    def _try(self, candidate: Any, case: Any, label: str | None) -> Report | None:
        """Judge one case, and report a failure. The case is shown if it has a label."""
        kind = self._budget(candidate)
        _, fault, printed = attempt(lambda: self.judge(candidate, fresh(case)), self.steps, kind)
        if fault is None:
            return None
        rows: list[Row] = []
        if label:  # In a `Pin` the case is the learner's, so even showing it may fail.
            text = attempt(lambda: self.show(case), STEPS).result
            rows.append({label: text or "(cannot be shown)"})
        rows += fault.rows
        return _not_yet(fault.message, *rows, {"Printed": printed} if printed else {})


@dataclass(frozen=True, eq=False, repr=False)
class Check(Exercise):
    """An answer must get all the `cases` right, and then `examples` more from the `strategy`.

    With no cases given, the judge is called once, with None for the case.
    """

    cases: Sequence[Any] | Mapping[str, Any] = (None,)
    strategy: SearchStrategy[Any] | None = None
    examples: int = 60
    steps: int = field(default=CHECK_STEPS, kw_only=True)

    def _budget(self, candidate: Any) -> Callable[..., Budget]:
        # Our own judges do little but run what the answer returns, which may never end either.
        lesson = sys.modules.get(f"minitvm.lessons.{self.lesson}")
        is_ours = lesson and any(each is self for each in vars(lesson).values())
        return Budget if is_ours else partial(AnswersBudget, candidate, self.judge)

    def _assess(self, candidate: Any) -> Report:
        if isinstance(self.cases, Mapping):
            labelled = [(f"Input ({name})", case) for name, case in self.cases.items()]
        else:
            labelled = [("" if case is None else "Input", case) for case in self.cases]
        for label, case in labelled:
            if (failure := self._try(candidate, case, label)) is not None:
                return failure
        tried = f" on {plural(len(labelled), 'fixed case')}" if any(dict(labelled)) else ""
        if self.strategy is not None:
            label = "Input (found at random)"
            failure = search(self.strategy, self.examples, lambda x: self._try(candidate, x, label))
            if failure is not None:
                return failure
            tried += ", and on random ones"
        return Report(True, f"Passed. `{self.answer}` is right{tried}.")


@dataclass(frozen=True, eq=False, repr=False)
class Pin(Exercise):
    """The answer is a test or an input, which `right` must pass and each of `faulty` must fail.

    If `kind` is `list[...]`, it is several inputs, and any one of them may catch a version.
    """

    right: Any
    faulty: Mapping[str, Any]

    def _assess(self, candidate: Any) -> Report:
        several = get_origin(self.kind) is list
        cases = candidate if several else [candidate]
        if not 0 < len(cases) <= MAX_INPUTS:
            return _not_yet(f"Put from 1 to {MAX_INPUTS} inputs in `{self.answer}`.")
        for index, case in enumerate(cases):
            name = f"`{self.answer}[{index}]`" if several else f"`{self.answer}`"
            failure = self._try(self.right, case, None if inspect.isfunction(case) else name)
            if failure is not None:
                why = f"{name} must work with the right version before it can catch a faulty one."
                return Report(False, failure.headline, [why, *failure.rows])
        caught = {
            name: any(self._try(version, case, None) is not None for case in cases)
            for name, version in self.faulty.items()
        }
        rows = [f"✓ Caught: {name}" if caught[name] else f"✗ Missed: {name}" for name in caught]
        score = f"You catch {sum(caught.values())} of {plural(len(caught), 'faulty version')}."
        if all(caught.values()):
            return Report(True, f"Passed. {score}", rows)
        return _not_yet(score, *rows)


def _not_yet(message: str, *rows: Row) -> Report:
    return Report(False, f"Not yet. {message}", [row for row in rows if row])


def _wrong_kind(name: str, value: Any, kind: Any) -> str | None:
    """Say how a value is not of the kind that an exercise asks for, if it is not."""
    origin, members = get_origin(kind), get_args(kind)
    if value is ...:
        return f"`{name}` is still to be filled in."
    if origin is list and isinstance(value, list):
        complaints = (_wrong_kind(f"{name}[{i}]", item, members[0]) for i, item in enumerate(value))
        return next(filter(None, complaints), None)
    if origin is type:
        if isinstance(value, members[0]) and not isinstance(value, type):
            return f"`{name}` is an instance. Hand in the class itself, with no `()` after it."
        fits = isinstance(value, type) and issubclass(value, members[0])
        wanted = f"a subclass of `{members[0].__name__}`"
    elif kind is Callable:  # A node can be called too, but only to build a `Call`.
        fits, wanted = (
            callable(value) and not isinstance(value, Expr | ExprMutator),
            "a Python function",
        )
    else:
        options = members if origin in (Union, UnionType) else [kind]
        classes = tuple(get_origin(option) or option for option in options)
        fits = isinstance(value, classes)
        wanted = f"of type {' or '.join(f'`{each.__name__}`' for each in classes)}"
    found = f"the class `{value.__name__}`" if isinstance(value, type) else None
    found = found or f"of type `{type(value).__name__}`"
    return None if fits else f"`{name}` should be {wanted}, but is {found}."
