"""Lesson 18, the bug hunt: the three checks. `stages.py` and `faults.py` give the answers away."""

from dataclasses import dataclass, replace
from typing import Any

import minitvm as mt
from minitvm import debug
from minitvm.lessons.bug_hunt import stages
from minitvm.lessons.bug_hunt.faults import EASY_WORK, FAULTS, NEIGHBOURS
from minitvm.lessons.bug_hunt.hunt import NETWORK_TEXT, STAGES, Answer, Hunt, to_module, trials
from minitvm.lessons.checker import Check, Report, Wrong, require
from minitvm.lessons.checker.authorship import nothing_written, stands_in_for

__all__ = ["NETWORK_TEXT", "Hunt", "check_fix", "check_program", "check_stage"]

MAX_CALLS = 5


@dataclass(frozen=True, eq=False, repr=False)
class _Step(Check):
    """A check that repeats the one before it, so that all three concern one number."""

    earlier: Check | None = None
    closing: str = ""

    def _assess(self, candidate: Answer) -> Report:
        if self.earlier is not None and not self.earlier(candidate).passed:
            return Report(
                False, f"Not yet. This builds on `{self.earlier.answer}`: solve that first."
            )
        report = super()._assess(candidate)
        return replace(report, rows=[self.remark(candidate)]) if report.passed else report

    def remark(self, candidate: Answer) -> str:
        return self.closing.format(candidate.number, FAULTS[candidate.number].lesson)


def _judge_stage(answer: Answer, _: None) -> None:
    names = ", ".join(f"`{name}`" for name in STAGES)
    require(answer.stage in STAGES, f"Name one of the stages: {names}.")
    right = answer.stage == FAULTS[answer.number].stage
    require(right, f"In number {answer.number}, `{answer.stage}` is sound.")


def _sound(answer: Answer) -> Hunt:
    return Hunt(answer.number).replacing(answer.stage, getattr(stages, answer.stage))


def _judge_program(answer: Answer, _: None) -> None:
    require(answer.program not in (None, ...), "Add a program, with `shown_by`.")
    mod = to_module(answer.program)
    calls = sum(isinstance(node, mt.Call) for f in mod.values() for node in mt.post_order(f))
    require(calls <= MAX_CALLS, f"It has {calls} calls, and may have at most {MAX_CALLS}.")
    shows = not Hunt(answer.number).test(mod).passed
    require(shows, f"Compiler number {answer.number} gets this program right.", program=mod)
    require(_sound(answer).test(mod).passed, "It goes wrong even without the fault.", program=mod)


def _effort(hunt: Hunt) -> dict[str, int]:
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
        yours, enough = _effort(mended), _effort(_sound(answer))
        works = all(yours[what] <= enough[what] for what in yours)
        message = "The stage has stopped doing its job."
        require(works, message, program=EASY_WORK, a_right_stage_needs=enough, yours_needs=yours)
        if ours := stands_in_for(answer.fix):
            raise Wrong(*nothing_written(answer.fix.__name__, answer.fix, ours))


_SHARED: dict[str, Any] = {"kind": Answer, "steps": 1_000_000}
check_stage = _Step(
    "bug_hunt.stage", "diagnosis", _judge_stage, closing="That is number {0}'s stage.", **_SHARED
)
check_program = _Step(
    "bug_hunt.program",
    "evidence",
    _judge_program,
    earlier=check_stage,
    closing="It shows the fault of number {0}.",
    **_SHARED,
)
check_fix = _Step(
    "bug_hunt.fix",
    "repair",
    _judge_fix,
    [None, *NEIGHBOURS, Hunt.network],
    debug.programs(),
    examples=15,
    earlier=check_program,
    closing="Number {0} is solved. Its fault was a variation on lesson {1}'s.",
    **_SHARED,
)
