"""The controls of a pipeline: a slider that chooses a pass, and a switch for each."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from minitvm.budget import OutOfSteps
from minitvm.errors import Error
from minitvm.views.controls import View, checkbox, explore, failure, slider
from minitvm.views.outputs import Panel
from minitvm.views.panels import column, text


class Step(NamedTuple):
    """A pass, as a function from one version of a program to the next."""

    name: str
    run: Callable[[Any], Any]
    has_switch: bool = True


def step_through(
    start: object,
    steps: Sequence[Step],
    compare: Callable[[str, Any, Any], Panel],
    show: Callable[[Any], Panel],
) -> View:
    """`compare(name, before, after)` draws a pass, and `show(before)` one that is switched off."""

    @cache
    def run(index: int, before: object) -> object:
        try:
            return steps[index].run(before)
        except (Exception, OutOfSteps) as error:
            return failure(error, f"`{steps[index].name}` raised ")

    @cache
    def change(index: int, before: object) -> Panel:
        after = run(index, before)
        try:
            return after if isinstance(after, Panel) else compare(steps[index].name, before, after)
        except Error as error:
            return failure(error, f"The result of `{steps[index].name}` cannot be printed. ")

    def draw(stage: int, **switches: bool) -> Panel:
        before = start
        for index in range(stage):
            after = run(index, before) if switches.get(f"run_{index}", True) else before
            if isinstance(after, Panel):
                return column(after, "Switch that pass off to see the later ones.")
            before = after
        if switches.get(f"run_{stage}", True):
            return change(stage, before)
        words = f"`{steps[stage].name}` is switched off. The program stays as it is."
        return column(text(words, lines=2), show(before))

    names = [f"{i + 1}. {each.name}" for i, each in enumerate(steps)]
    switches = {f"run_{i}": checkbox(x, True) for i, x in enumerate(names) if steps[i].has_switch}
    return explore(draw, stage=slider("Pass", {x: i for i, x in enumerate(names)}), **switches)
