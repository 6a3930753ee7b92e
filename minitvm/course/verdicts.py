"""Turn the verdicts on a student's attempts at one exercise into one mark."""

from minitvm.course.exam import Exam
from minitvm.course.marks import Mark
from minitvm.course.submission import Task
from minitvm.lessons.checker.cells import names_defined

UNCLEAR = "Unclear"


def mark(task: Task, exam: Exam) -> Mark:
    """Credit any right answer. Without one, report on the answer that the student meant."""
    attempts = sorted(attempt for attempt in exam.verdicts if attempt.exercise == task.id)
    own = [attempt for attempt in attempts if attempt.cell in exam.edited]
    # As in JupyterLab, the last definition of the name counts. Other check calls are experiments.
    meant = [attempt for attempt in own if attempt.named] or own
    result, detail = exam.verdicts[meant[-1]] if meant else ("not run", "")
    if right := [attempt for attempt in attempts if exam.verdicts[attempt][0] == "passed"]:
        remarks = [exam.verdicts[attempt][1] for attempt in right]
        if result == "failed" and meant[-1].named:
            remarks.append(
                f"{UNCLEAR} which answer is meant: a right one in cell {right[-1].cell + 1} "
                f"was counted, but the last, in cell {meant[-1].cell + 1}, is wrong."
            )
        return Mark(task.id, "passed", " ".join(dict.fromkeys(filter(None, remarks))))
    if result == "not run" and exam.unfinished:
        return Mark(task.id, "not run", exam.unfinished)

    # A cell may have raised an error before it could give the name a value.
    homes = {i for i, cell in enumerate(exam.cells) if task.answer in names_defined(cell.code)}
    cells = {attempt.cell for attempt in meant} | (homes & exam.edited & exam.faults.keys())
    if not cells and (attempts or homes):
        return Mark(task.id, "not attempted")
    if not cells:
        return Mark(task.id, "missing", f"no cell defines {task.answer}")
    if result == "practice":
        return Mark(task.id, result, detail)
    if max(cells) in exam.faults:
        detail = f"{fault(exam, max(cells))}. {detail}".strip()
    if len(cells) > 1:
        detail = f"Of answers in {len(cells)} cells, the last is in cell {max(cells) + 1}: {detail}"
    if any(cell.ticked and task.id in cell.exercises for cell in exam.cells):
        detail = f"{UNCLEAR}: it was saved with a ✓, but fails in a fresh run. {detail}"
    return Mark(task.id, "failed", detail)


def fault(exam: Exam, cell: int) -> str:
    """Say what went wrong in a cell."""
    return f"cell {cell + 1} {exam.faults[cell]}"
