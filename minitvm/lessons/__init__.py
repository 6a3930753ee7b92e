"""The lessons: one module for each notebook, and the checker that judges their exercises."""

import importlib
import pkgutil
from types import ModuleType

from minitvm.debug.report import Report
from minitvm.lessons.checker import Exercise, expect_error, try_out

__all__ = ["Exercise", "exercises", "expect_error", "try_out"]


class Practice(Report):
    """The report on a right answer that earns no mark, since the notebook works it through."""


def exercises() -> dict[str, Exercise]:
    """Import every lesson, and return all their exercises by id."""
    names = [f"{__name__}.{lesson.name}" for lesson in pkgutil.iter_modules(__path__)]
    return declared(*map(importlib.import_module, names))


def exercises_of(course: ModuleType) -> dict[str, Exercise]:
    """Return what a module's function `exercises()` returns, or else the exercises in it."""
    return dict(course.exercises()) if hasattr(course, "exercises") else declared(course)


def declared(*modules: ModuleType) -> dict[str, Exercise]:
    """Return the exercises that some modules hold, by id."""
    found: dict[str, Exercise] = {}
    for module in modules:
        for value in vars(module).values():
            if isinstance(value, Exercise) and found.setdefault(value.id, value) is not value:
                raise ValueError(f"Two exercises have the id {value.id}.")
    return found
