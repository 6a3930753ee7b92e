"""Lesson 18, the bug hunt: the three checks. `stages.py` and `faults.py` give the answers away."""

from dataclasses import dataclass, field, replace
from typing import Any

import minitvm as mt
from minitvm import debug
from minitvm.lessons import Practice
from minitvm.lessons.bug_hunt import stages
from minitvm.lessons.bug_hunt.faults import EASY_WORK, FAULTS, NEIGHBOURS
from minitvm.lessons.bug_hunt.hunt import NETWORK_TEXT, STAGES, Answer, Hunt, to_module, trials
from minitvm.lessons.checker import Check, Report, Wrong, require
from minitvm.lessons.checker.programs import calls_in
from minitvm.lessons.questions import ask

__all__ = ["NETWORK_TEXT", "Hunt", "check_fix", "check_program", "check_stage", "read_source"]

MAX_CALLS = 5

PRACTICE = 1
"""The number that the notebook's solutions work through."""


read_source = ask(
    "One cut leaves a smaller program in which the shapes no longer fit together. What does "
    "`reduce` do with that program?",
    {
        "It runs your test on it, and keeps the cut if it still fails": "Your test comes after "
        "`infer_type`, which raises an error for this program. So that line is never reached.",
        "It rejects the cut, and never runs your test on it": "Yes. `infer_type` raises, and the "
        "`except` turns that into a no. Otherwise the search could end on a program that fails "
        "only because the cuts have broken it.",
        "It stops, and shows you the type error": "`infer_type` does raise an error, but the "
        "`except` catches it, and the search goes on with the next cut.",
    },
)


@dataclass(frozen=True, eq=False, repr=False)
class _ChainedCheck(Check):
    """A check that repeats the one before it, so that all three concern one number."""

    earlier: Check | None = None
    closing: str = ""
    kind: Any = field(default=Answer, kw_only=True)
    steps: int = field(default=1_000_000, kw_only=True)

    def _assess(self, candidate: Answer) -> Report:
        # An answer whose program shows its stage's fault stays right when the number is changed.
        meant = _renumbered(candidate)
        if meant.number != candidate.number and Check._assess(check_program, meant).passed:
            candidate = meant
        if self.earlier is not None and not self.earlier(candidate).passed:
            return Report(
                False, f"Not yet. This builds on `{self.earlier.answer}`: solve that first."
            )
        report = super()._assess(candidate)
        kind = Practice if candidate.number == PRACTICE else Report
        return kind(True, report.headline, [self.remark(candidate)]) if report.passed else report

    def code_in(self, candidate: Answer) -> Any:
        return candidate.fix if self.judge is _judge_fix else None

    def remark(self, candidate: Answer) -> str:
        number = _renumbered(candidate).number
        closing = self.closing.format(number, FAULTS[number].lesson)
        if number == PRACTICE:
            return f"{closing} Number {number} is for practice, and earns no mark."
        return closing


def _renumbered(answer: Answer) -> Answer:
    """Give an answer the number of the one compiler whose fault is in the stage that it names."""
    numbers = (number for number, fault in FAULTS.items() if fault.stage == answer.stage)
    return replace(answer, number=next(numbers, answer.number))


def _judge_stage(answer: Answer, _: None) -> None:
    names = ", ".join(f"`{name}`" for name in STAGES)
    require(answer.stage in STAGES, f"Name one of the stages: {names}.")
    if answer.stage != FAULTS[answer.number].stage:
        advice = "If this is your answer to another number, put that number back at the top."
        raise Wrong(f"In number {answer.number}, `{answer.stage}` has no fault.", advice)


def _without_fault(answer: Answer) -> Hunt:
    return Hunt(answer.number).replacing(answer.stage, getattr(stages, answer.stage))


def _judge_program(answer: Answer, _: None) -> None:
    require(answer.program not in (None, ...), "Add a program, with `shown_by`.")
    mod = to_module(answer.program)
    calls = len(calls_in(mod))
    require(
        calls <= MAX_CALLS, f"Your program has {calls} calls, and may have at most {MAX_CALLS}."
    )
    shows = not Hunt(answer.number).test(mod).passed
    require(shows, f"Compiler number {answer.number} gets this program right.", program=mod)
    require(
        _without_fault(answer).test(mod).passed,
        "It goes wrong even without the fault.",
        program=mod,
    )


def _cost_of_easy_work(hunt: Hunt) -> dict[str, int]:
    steps = list(hunt.compile(EASY_WORK).trace(*debug.random_inputs(EASY_WORK)))
    return {"instructions run": len(steps), "registers": len(steps[-1].registers)}


def _judge_fix(answer: Answer, case: mt.IRModule | None) -> None:
    """With no case, try the learner's own program, and see that the stage still does its job."""
    require(callable(answer.fix), "Add a class or function, with `mended_by`.")
    mended = Hunt(answer.number).replacing(answer.stage, answer.fix)
    mod = to_module(answer.program) if case is None else case
    if not (report := mended.compare(mod, trials(mod))).passed:
        raise Wrong(
            "The result is wrong." if case else "Your program still goes wrong.", *report.rows
        )
    if case is None:
        yours, enough = _cost_of_easy_work(mended), _cost_of_easy_work(_without_fault(answer))
        works = all(yours[what] <= enough[what] for what in yours)
        message = "The stage has stopped doing its job."
        require(works, message, program=EASY_WORK, a_right_stage_needs=enough, yours_needs=yours)


check_stage = _ChainedCheck(
    "bug_hunt.stage",
    "diagnosis",
    _judge_stage,
    closing="That is the faulty stage of number {0}.",
)
check_program = _ChainedCheck(
    "bug_hunt.program",
    "evidence",
    _judge_program,
    earlier=check_stage,
    closing="It shows the fault of number {0}.",
)
check_fix = _ChainedCheck(
    "bug_hunt.fix",
    "repair",
    _judge_fix,
    [None, *NEIGHBOURS, Hunt.network],
    debug.programs(),
    examples=15,
    earlier=check_program,
    closing="Number {0} is solved. Its fault was a variation on lesson {1}'s.",
)
