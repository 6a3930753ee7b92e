"""Find a student's attempts at each exercise, and plan when to check them.

An attempt is any code that sets the answer's name, or a call of the check on something else.
Tags are not needed. Cells are cut into steps, so that each attempt can be checked before the next
one replaces it:

    def double(x): return 2 * x     step 0: an attempt, checked at once
    def double(x): return x         step 1: a pasted starter. Step 0 then runs again
    lesson.check_double(double)     step 2: a check call, which we do not run
"""

from collections.abc import Iterator
from typing import NamedTuple

from minitvm.course.courses import Task
from minitvm.course.statements import Statement, statements
from minitvm.course.submission import Cell, check_position


class Step(NamedTuple):
    """Statements that run together, and the index of their cell."""

    cell: int
    statements: list[Statement]


class Attempt(NamedTuple):
    """An answer that `step` gives, to be checked after step `due`.

    A starter that stands below the student's own answer `hides` that step. `code` and `hands_on`
    are as for `judge`.
    """

    exercise: str
    step: int
    due: int
    untouched: bool = False
    hides: int | None = None
    code: str = ""
    hands_on: str = ""


class Plan:
    """The `steps` of a notebook, and the `attempts` at each exercise, from the top down."""

    def __init__(self, cells: list[Cell], tasks: list[Task]) -> None:
        self.cells = cells
        self.tasks = {task.id: task for task in tasks}
        self.given = {code for task in tasks for code in task.given}
        self.for_show = {code for task in tasks for code in task.for_show}
        self.steps = [step for index in range(len(cells)) for step in self._cut(index)]
        self.untouched = all(self._is_given(step) for step in self.steps)
        self.attempts = {task.id: self._attempts_at(task) for task in tasks}

    def code(self, index: int) -> str:
        """Return what to run for a step. A whole cell runs as written, with its line numbers."""
        step = self.steps[index]
        source = self.cells[step.cell].code
        kept = [x for x in step.statements if not self._is_check(x) and x.code not in self.for_show]
        return source if kept == statements(source) else "\n".join(x.code for x in kept)

    def goes_stale(self, attempt: Attempt) -> bool:
        """Tell whether a later step may replace it, or change what it was computed from.

        A function or a class looks its names up late, and so sees such changes by itself.
        """
        answer = self.tasks[attempt.exercise].answer
        setters = [x.code for x in self.steps[attempt.step].statements if answer in x.defines]
        computed = any(not code.startswith(("def ", "class ")) for code in setters)
        return computed or attempt != self.attempts[attempt.exercise][-1]

    def _is_given(self, step: Step) -> bool:
        return all(statement.code in self.given for statement in step.statements)

    def _is_check(self, statement: Statement) -> bool:
        return any(statement.only_calls in task.checks for task in self.tasks.values())

    def _cut(self, cell: int) -> Iterator[Step]:
        """Cut a cell round each check call, and before an answer's second definition."""
        answers = {task.answer for task in self.tasks.values()}
        run: list[Statement] = []
        for statement in statements(self.cells[cell].code):
            again = answers & statement.defines
            earlier = [i for i, x in enumerate(run) if again & x.defines]
            cut = len(run)
            # A pasted starter may begin with helpers, which would replace the student's.
            while earlier and cut > earlier[-1] + 1 and run[cut - 1].code in self.given:
                cut -= 1
            if run and (earlier or self._is_check(statement) or self._is_check(run[0])):
                yield Step(cell, run[:cut])
                run = run[cut:]
            run.append(statement)
        yield Step(cell, run)

    def _attempts_at(self, task: Task) -> list[Attempt]:
        calls = [
            (index, code)
            for index, step in enumerate(self.steps)
            for statement in step.statements
            for code in statement.passes_to(task.checks)
            if not self._is_anothers(step, task)
        ]
        others = [Attempt(task.id, at, at, code=code) for at, code in calls if code != task.answer]
        defined = self._definitions(task, [at for at, _ in calls])
        return sorted([*dict.fromkeys(others), *defined], key=lambda attempt: attempt.step)

    def _definitions(self, task: Task, calls: list[int]) -> Iterator[Attempt]:
        setters = {
            index: statement
            for index, step in enumerate(self.steps)
            for statement in step.statements
            if statement.sets(task.answer) and not self._is_anothers(step, task)
        }
        cell = check_position(self.cells, task.id)
        if not setters and not self.untouched and cell is not None:
            # The name may come from code that we cannot read, such as `from mine import *`.
            last = max(index for index, step in enumerate(self.steps) if step.cell == cell)
            yield Attempt(task.id, last, last)
        own = None  # The latest step that the student wrote.
        for index, statement in setters.items():
            untouched = self._is_given(self.steps[index])
            if untouched and own is not None:
                yield Attempt(task.id, index, index, untouched, hides=own)
                continue
            own = None if untouched else index
            # Cells between an answer and its check are part of it, as they are in JupyterLab.
            replaced = next((later for later in setters if later > index), len(self.steps))
            due = next((call for call in calls if index < call < replaced), index)
            yield Attempt(task.id, index, due, untouched, hands_on=statement.hands_on)

    def _is_anothers(self, step: Step, task: Task) -> bool:
        """Lessons share names. Where several are in one notebook, tags say whose a cell is."""
        ids = self.cells[step.cell].exercises("answer", "check")
        lessons = {self.tasks[id].lesson for id in ids if id in self.tasks}
        return bool(lessons) and task.lesson not in lessons


def lessons_used(cells: list[Cell], tasks: list[Task]) -> set[str]:
    """Tell lessons by the code: it imports an exercise's module, and answers or checks it."""
    code = [statement for cell in cells for statement in statements(cell.code)]
    return {
        task.lesson
        for task in tasks
        if any(x.sets(task.answer) or x.passes_to(task.checks) for x in code)
        and any(x.imports(task.module) for x in code)
    }
