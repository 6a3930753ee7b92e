"""What a comparison of values has really tested. Finding no fault may mean very little."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from minitvm.errors import plural
from minitvm.interpreter import Frame, Interpreter, Running
from minitvm.ir import Expr, IRModule
from minitvm.ir.changes import changes
from minitvm.ir.scopes import Bind, Block
from minitvm.ir.traversal import op_name
from minitvm.runtime import take_inputs


class RecordingInterpreter(Interpreter):
    """An interpreter that adds each node that it comes to to the set `reached`."""

    def __init__(self, mod: IRModule, reached: set[Expr]) -> None:
        super().__init__(mod)
        self.reached = reached

    def run(self, args: Sequence[Any]) -> Any:
        """Run `main`."""
        main = self.mod["main"]
        self.reached.add(main)
        return self.call(main, take_inputs(main.params, args, None))

    def run_block(self, block: Block, frame: Frame) -> Running:
        self.reached.update(step.let if isinstance(step, Bind) else step for step in block.steps)
        return super().run_block(block, frame)


class Coverage(NamedTuple):
    """The nodes that one pass changed, and those of them that ran."""

    name: str
    changed: list[Expr]
    ran: list[Expr]

    def __str__(self) -> str:
        if not self.changed:
            return f"`{self.name}` changed nothing, so it was not tested."
        nodes = f"{plural(len(self.changed), 'node')} ({operator_names(self.changed)})"
        return f"`{self.name}` changed {nodes}, of which {len(self.ran):,} ran."


def coverage(name: str, before: IRModule, after: IRModule, reached: set[Expr]) -> Coverage:
    """Set what a pass changed against the nodes that the interpreter reached."""
    removed, added, rewired = changes(before, after)
    changed = [*removed, *added, *rewired]
    return Coverage(name, changed, [node for node in changed if node in reached])


def operator_names(nodes: Sequence[Expr], most: int = 8) -> str:
    """Name the operators that some nodes call, or else their classes."""
    operators = {name for node in nodes if (name := op_name(node))}
    names = sorted(operators or {type(node).__name__ for node in nodes})
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
