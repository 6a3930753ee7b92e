"""A sequence of passes, and what each of them changes."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from minitvm.budget import run_within_budget
from minitvm.ir import Call, Expr, IRModule
from minitvm.ir.changes import changes
from minitvm.ir.module import as_module
from minitvm.ir.traversal import is_primitive
from minitvm.transform import Pass, Sequential
from minitvm.transform.base import flatten
from minitvm.views.controls import View
from minitvm.views.diffs import diff
from minitvm.views.graphs import Outline, known_types
from minitvm.views.outputs import Panel
from minitvm.views.panels import column, legend, row, text
from minitvm.views.states import Mark
from minitvm.views.switches import Step, step_through

if TYPE_CHECKING:
    from minitvm.loops import Kernel

_NODES = 10
"""Nodes in the picture of a large program. One of up to twice as many is drawn whole."""

_LEGEND = legend(
    {
        "removed": "removed by this pass",
        "added": "added by this pass",
        "changed": "rewired: it has other inputs",
    }
)


class _Stage:
    """The program between two passes."""

    def __init__(self, mod: IRModule) -> None:
        self.mod, self.outline = mod, Outline(mod)
        nodes = self.outline.inputs
        self.counts = {
            "Nodes": len(nodes),
            "calls": sum(isinstance(node, Call) for node in nodes),
            "primitive functions": sum(map(is_primitive, nodes)),
        }

    @cached_property
    def types(self) -> Any:
        return known_types(self.mod)

    def marks(self, nodes: Iterable[Expr], state: str) -> dict[Expr, Mark]:
        """Mark those of the nodes that have a box."""
        return {node: Mark(state) for node in nodes if node in self.outline.inputs}

    def picture(self, marks: Mapping[Expr, Mark], anchors: list[Expr]) -> Panel:
        """Draw the part round the first change, or else round the nodes next to it."""
        first = sorted(marks, key=lambda node: not isinstance(node, Call))[:1]
        whole = len(self.outline.inputs) <= 2 * _NODES
        shown = self.outline.near(first or anchors, _NODES * (1 + whole), marks)
        return self.outline.draw(shown, marks, self.types)


def _compare(name: str, before: _Stage, after: _Stage) -> Panel:
    found = changes(before.mod, after.mod)
    removed, added = before.marks(found.removed, "removed"), after.marks(found.added, "added")
    pairs = {what: (n, after.counts[what]) for what, n in before.counts.items()}
    counts = [f"{what} {old:,} → {new:,}" for what, (old, new) in pairs.items() if old or new]
    rewired = f", {len(found.rewired):,} rewired" if found.rewired else ""
    sentence = f"`{name}`: {len(removed):,} removed, {len(added):,} added{rewired}."
    sentence += f" {', '.join(counts)}."
    if before.types and not after.types:
        sentence += " The result is ill formed or ill typed."
    # Where one side has no changed node, it shows the inputs of the other side's.
    anchors = [child for node in [*removed, *added] for child in node.children()]
    anchors = [n for n in anchors if n in before.outline.inputs and n in after.outline.inputs][:1]
    pictures = row(
        before.picture(removed | before.marks(found.rewired, "changed"), anchors),
        after.picture(added | after.marks(found.rewired.values(), "changed"), anchors),
        titles=("Before", "After"),
    )
    return column(
        text(sentence, lines=2), pictures, _LEGEND, diff(before.mod, after.mod, context=2)
    )


def pipeline(mod: "IRModule | Expr | Kernel", passes: Iterable[Any] | Sequential) -> View:
    """Choose a pass and see what it changed, as graphs and as text. Any pass can be switched off.

    A pass is a `Pass`, an `ExprMutator` or a function from module to module. One that raises, or
    never ends, is shown as such. The controls are `stage`, from 0, and `run_0`, `run_1`, ...

    Given a kernel and loop passes, it shows the loops. The passes that always run have no switch.
    """
    if not isinstance(mod, IRModule | Expr):
        from minitvm.views.loop_pipelines import loop_pipeline  # This loads the back end.

        return loop_pipeline(mod, passes)

    def run(step: Pass, before: _Stage) -> _Stage:
        result = run_within_budget(step, before.mod)
        return before if dict(result) == dict(before.mod) else _Stage(result)

    steps = [Step(each.name, partial(run, each)) for each in flatten(passes)]
    return step_through(_Stage(as_module(mod)), steps, _compare, lambda x: x.picture({}, []))
