"""Stepping through the visits of a mutator or a visitor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from minitvm.errors import Error, plural
from minitvm.ir import Call, Expr, Function, IRModule, post_order
from minitvm.views.controls import View, explore, failure, step_slider
from minitvm.views.graphs import MAX_NODES, Outline, clip, heading
from minitvm.views.outputs import Panel
from minitvm.views.panels import column, legend, listing, row, text
from minitvm.views.recording import Event, Recording, Visit, inherited
from minitvm.views.sources import source_text
from minitvm.views.states import Mark

_LEGEND = legend(
    {state: state for state in ("current", "waiting", "visited", "rebuilt", "never visited")}
)
_SOURCE_LINES, _RESULT_LINES = 16, 7


def _remembered(visit: Visit) -> bool:
    return visit.seen_before and not visit.dispatched and inherited(visit.method)


class _Story:
    """A recording, told one step at a time."""

    def __init__(self, recording: Recording, outline: Outline) -> None:
        self.recording, self.outline = recording, outline
        self.hidden = False
        self.visited = {event.visit.node for event in recording.events}
        # An operator has no box, and our own method for it does nothing worth a step.
        events = [
            event
            for event in recording.events
            if event.visit.node in outline.inputs
            or event.visit.node.children()
            or event.kind == "failure"
            or not inherited(event.visit.method)
        ]
        # A visit with no other inside it is one step, not two.
        self.steps = [
            event
            for event, following in zip(events, [*events[1:], None], strict=True)
            if following != Event("end", event.visit)
        ]
        methods = {visit.method for _, visit in self.steps if not _remembered(visit)}
        self.sources = {method: source_text(method) for method in methods}

    def _marks(self, index: int) -> dict[Expr, Mark]:
        marks: dict[Expr, Mark] = {}
        for kind, visit in self.steps[: index + 1]:
            if kind == "start":
                marks[visit.node] = Mark("waiting")
            elif kind == "end":
                rebuilt = isinstance(visit.result, Expr) and visit.result is not visit.node
                marks[visit.node] = Mark("rebuilt" if rebuilt else "visited")
                missed = list(visit.node.children())
                for node in missed:
                    if node not in self.visited and node not in marks:
                        marks[node] = Mark("never visited")
                        missed += node.children()
        kind, visit = self.steps[index]
        if kind == "failure" or index < len(self.steps) - 1:
            marks[visit.node] = Mark("bad" if kind == "failure" else "current")
        return marks

    def _sentence(self, event: Event) -> str:
        kind, visit = event
        node, result = visit.node, visit.result
        name = f"`{heading(node)}`"
        if node.children() and node not in self.outline.inputs:
            name += ", which is not in the original program"
        if kind == "failure":
            return f"The run stops while visiting {name}."
        if kind == "start":
            return f"Visiting {name}."
        if visit.seen_before and not visit.dispatched:
            return f"Back at {name}: it was visited before, so no method runs again."
        outcome = "."
        if result is node:
            outcome = ": it stays as it is."
        elif isinstance(result, Expr):
            same_kind = heading(result) == heading(node)
            outcome = f": {'a new ' * same_kind}`{heading(result)}` takes its place."
        return f"Finished {name}{outcome}{self._skipped(visit)}"

    def _skipped(self, visit: Visit) -> str:
        node, asked = visit.node, visit.asked
        if isinstance(node, Call):
            parts = [f"argument {i}" for i, arg in enumerate(node.args, 1) if arg not in asked]
        elif isinstance(node, Function):
            parts = [] if node.body in asked else ["its body"]
        else:
            parts = [f"`{heading(child)}`" for child in node.children() if child not in asked]
        if len(parts) > 3:
            parts = [f"{len(parts)} of its children"]
        return f" It skipped {' and '.join(parts)}." if parts else ""

    def _method(self, event: Event, height: int) -> Panel:
        method, line = event.visit.method, event.visit.line
        if _remembered(event.visit):
            remark = listing("# visit found this node in memo_map.", height=height)
            return column(remark, title="No method ran")
        if self.hidden:
            return column(listing("# The source is hidden.", height=height), title="Its method")
        first = getattr(getattr(method, "__code__", None), "co_firstlineno", 0)
        at = 0 if event.kind == "start" or line is None else line - first
        code = listing(
            self.sources[method],
            {at: "bad" if event.kind == "failure" else "current"},
            height=height,
        )
        name = ".".join(getattr(method, "__qualname__", "the method").split(".")[-2:])
        return column(code, title=f"{name}{' (inherited)' * inherited(event.visit.method)}")

    def _result(self, event: Event) -> Panel:
        if event.kind == "failure" and self.recording.error:
            return column(failure(self.recording.error), title="It raised")
        shown = "…" if event.kind == "start" else _describe(event.visit.result)
        title = "It has not returned yet" if event.kind == "start" else "It returned"
        return column(listing(shown, height=_RESULT_LINES), title=title)

    def tell(self, index: int, height: int) -> tuple[Panel, Panel, Panel]:
        """Return a step's sentence, its graph, and `height` lines of its method with the result."""
        index = min(index, len(self.steps) - 1)
        event, marks = self.steps[index], self._marks(index)
        sentence = self._sentence(event)
        if index == len(self.steps) - 1 and event.kind == "end":
            states = [marks[node].state for node in self.outline.inputs if node in marks]
            sentence += (
                f" That is the end: {plural(states.count('rebuilt'), 'node')} rebuilt, "
                f"{states.count('never visited')} never visited."
            )
        whole = len(self.outline.inputs) <= MAX_NODES
        shown = self.outline.near([event.visit.node], MAX_NODES if whole else 14)
        picture = self.outline.draw(shown, marks, types={})
        method = column(self._method(event, height), self._result(event))
        return text(sentence, lines=2), picture, method


def _describe(result: object) -> str:
    if isinstance(result, Expr):
        try:
            lines = str(result).splitlines()
            return "\n".join(line for line in lines if not line.startswith("free_var "))
        except Error:
            return f"{heading(result)}, with {plural(len(post_order(result)), 'node')}"
    plain = result is None or isinstance(result, int | float | str)
    return clip(repr(result), 200) if plain else f"an object of type {type(result).__name__}"


def step(mutator: Any, expr: Expr | IRModule, *, hide: Collection[str] = ()) -> View:
    """Step through the visits that a mutator or a visitor makes on `expr`, or a module's `main`.

    `mutator` is a class or an instance, which is left as it was. Give a list of two, or a mapping
    from title to mutator, to step them side by side. A run is cut off after 2,000 starts and
    ends of visits, and an exception is shown as the last step. `hide` lists the titles of
    mutators whose source is not to be shown, such as the answer to an exercise.
    """
    root = expr["main"] if isinstance(expr, IRModule) else expr
    outline = Outline(root)
    several = mutator.values() if isinstance(mutator, Mapping) else mutator
    functors = several if isinstance(mutator, Mapping | Sequence) else [mutator]
    stories = [_Story(Recording(functor, root), outline) for functor in functors]
    titles = list(mutator) if isinstance(mutator, Mapping) else [s.recording.name for s in stories]
    for title in hide:
        stories[titles.index(title)].hidden = True
    lengths = [code.count("\n") + 1 for story in stories for code in story.sources.values()]
    height = min(_SOURCE_LINES, max(lengths, default=1))

    def draw(step: int) -> Panel:
        told = [story.tell(step, height) for story in stories]
        if len(told) == 1:
            sentence, picture, method = told[0]
            return column(sentence, row(picture, method, widths=(2, 3)), _LEGEND)
        runs = [column(sentence, picture) for sentence, picture, _ in told]
        return column(row(*runs, titles=titles), _LEGEND, row(*[method for _, _, method in told]))

    return explore(draw, step=step_slider(max(len(story.steps) for story in stories)))
