"""Turn the verdicts on a student's attempts at one exercise into one mark."""

from typing import Literal, NamedTuple

from minitvm.course.attempts import Attempt
from minitvm.course.courses import Task
from minitvm.course.marks import Mark

Result = Literal["passed", "failed", "borrowed", "missing", "not run"]
UNCLEAR = "Unclear which answer is meant"


class Verdict(NamedTuple):
    """What came of checking an attempt, which is in the cell of this number."""

    attempt: Attempt
    cell: int
    result: Result
    detail: str


def mark(task: Task, verdicts: list[Verdict]) -> Mark:
    """Credit any right answer. Without one, report on the answer that the student meant."""
    if not verdicts:
        return Mark(task.id, "missing", f"no cell defines {task.answer}")
    own = [verdict for verdict in verdicts if not verdict.attempt.untouched]
    # As in JupyterLab, the last definition of the name counts. Other check calls are experiments.
    meant = [verdict for verdict in own if not verdict.attempt.code] or own
    if right := [verdict for verdict in verdicts if verdict.result == "passed"]:
        remarks = [verdict.detail for verdict in right if verdict.detail]
        if meant and meant[-1].result == "failed" and not meant[-1].attempt.code:
            remarks.append(
                f"{UNCLEAR}: a right one in cell {right[-1].cell} was counted, "
                f"but a later one, in cell {meant[-1].cell}, is wrong."
            )
        return Mark(task.id, "passed", " ".join(dict.fromkeys(remarks)))
    if not meant:
        return Mark(task.id, "not attempted")
    _, cell, result, detail = meant[-1]
    if len(meant) > 1:
        detail = f"Of {len(meant)} answers, the last is in cell {cell}: {detail}"
    return Mark(task.id, "failed" if result == "borrowed" else result, detail)
