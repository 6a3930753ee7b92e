"""The part of grading that runs in the student's kernel, which is why it imports so little."""

import functools
import importlib
import json
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from minitvm import lessons, transform

_PASSES = [
    kind
    for kind in vars(transform).values()
    if isinstance(kind, type) and kind not in (transform.Pass, transform.Sequential)
]


@functools.cache
def load_exercises(course: str) -> dict[str, Any]:
    """Return what the `exercises()` of the module of this name returns, or else its exercises."""
    module = importlib.import_module(course)
    return dict(module.exercises()) if hasattr(module, "exercises") else lessons.declared(module)


def judge(
    course: str, id: str, names: Mapping[str, object], file: str, code: str = "", hands_on: str = ""
) -> None:
    """Check an answer among the notebook's global names, and write the verdict to a file.

    The answer is the value of `code`, or else has the name that the exercise asks for.
    `hands_on` names whatever its definition leaves all the work to.
    """
    exercise, module = load_exercises(course)[id], importlib.import_module(course)
    code = code or exercise.answer
    if code.isidentifier() and code not in names:
        verdict = ["missing", f"{code} is not defined"]
    else:
        answer = eval(code, dict(names))
        work = exercise.code_in(answer) if isinstance(exercise, lessons.Exercise) else answer
        if _is_the_courses(work, module):
            verdict = ["borrowed", f"`{code}` hands in the course's own code, so it earns no mark."]
        elif any(_is_finished(value, module) for value in _along(hands_on, names)):
            verdict = ["borrowed", f"`{hands_on}` does all the work, so `{code}` earns no mark."]
        elif (report := exercise(answer)).passed:
            verdict = ["passed", exercise.remark(answer)]
        else:
            verdict = ["failed", str(report)]
    Path(file).write_text(json.dumps(verdict), encoding="ascii")


def _is_finished(value: object, lesson: ModuleType) -> bool:
    """Tell whether a value is the lesson's finished version, or one of the built-in passes."""
    finished = [*_PASSES, *([lesson.after] if hasattr(lesson, "after") else [])]
    return any(value is each or type(value) is each for each in finished)


def _is_the_courses(value: object, lesson: ModuleType) -> bool:
    """Tell whether a value is code that came with minitvm or with the course."""
    match value:
        case functools.partial(func=inner) | MethodType(__func__=inner):
            return _is_the_courses(inner, lesson)
        case dict() if value:
            return all(_is_the_courses(item, lesson) for item in value.values())
        case FunctionType(__globals__={"__name__": home}) | type(__module__=home):
            return str(home).partition(".")[0] in ("minitvm", lesson.__name__.partition(".")[0])
    return _is_finished(value, lesson)


def _along(dotted: str, names: Mapping[str, object]) -> list[object]:
    """For `a.b.c`, return the values of `a`, `a.b` and `a.b.c`."""
    first, *rest = dotted.split(".")
    return list(accumulate(rest, lambda x, name: getattr(x, name, None), initial=names.get(first)))
