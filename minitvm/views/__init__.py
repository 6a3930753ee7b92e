"""Pictures and widgets for notebooks.

Ready-made views:

    graph(program, marks)         a program as a graph
    diff(a, b)                    two programs, strings, classes or functions
    step(mutator, expr)           a mutator's visits; step({"Before": A, "After": B}, expr) for two
    pipeline(mod, passes)         what each pass changes
    vm_step(mod, *args)           a run of a module or an executable on the VM
    source(function, first, last) a few lines of the compiler, from the installed file
    timings({name: function})     how long each takes on this machine
    quiz(question, {option: reply, ...}, answer=option)

To make a view of your own, write a function that returns a *panel*, and give it to `explore`:

    >>> from minitvm import views
    >>> def draw(size, padded):
    ...     cells = [0] * padded + list(range(1, size + 1))
    ...     marks = {(0, 0): "faint"} if padded else {}
    ...     return views.column(f"`mean` divides by {len(cells)}.", views.table([cells], marks))
    >>> view = views.explore(
    ...     draw, size=views.slider("Size", range(1, 5), 2), padded=views.checkbox("Padded")
    ... )
    >>> view.move(padded=True)
    `mean` divides by 3.
    0 [faint] | 1 | 2
    >>> len([view.move(**position) for position in view.positions()])
    8

Panels are `text`, `listing`, `value`, `table`, `legend`, `graph`, `diagram`, `diff` and `plot`.
`row` and `column` arrange them, and take a string as a sentence. Controls are `slider`, `choice`,
`checkbox` and `textbox`. Whatever text they are given stays text.

`marks` maps a node, a line's number or a cell's (row, column) to a state, to a note, or to a pair
(state, note). Each state has a colour and a sign, and `legend` says what it means in your picture:

    good ✓    bad ✗    marked ◆    faint ·    added +    removed −    changed Δ
    current ▶    waiting …    visited ✓    rebuilt ↻    never visited ∅

A panel or a view displays itself at the end of a cell. A saved notebook holds a picture of it and
its `repr`, which the tests compare: keep addresses, timings and unrounded floats out of your text.
An output is about 840 pixels wide. To keep it still while a slider moves, put what changes in
height last, or use `text(..., lines=2)` and `listing(..., height=10)`.
"""

from minitvm.views.controls import View, checkbox, choice, explore, slider, textbox
from minitvm.views.diagrams import diagram
from minitvm.views.diffs import diff
from minitvm.views.graphs import graph
from minitvm.views.machines import vm_step
from minitvm.views.outputs import Panel
from minitvm.views.panels import column, legend, listing, row, table, text, value
from minitvm.views.pipelines import pipeline
from minitvm.views.plots import plot
from minitvm.views.quizzes import quiz
from minitvm.views.sources import source
from minitvm.views.stepper import step
from minitvm.views.timing import timings

__all__ = [
    "Panel",
    "View",
    "checkbox",
    "choice",
    "column",
    "diagram",
    "diff",
    "explore",
    "graph",
    "legend",
    "listing",
    "pipeline",
    "plot",
    "quiz",
    "row",
    "slider",
    "source",
    "step",
    "table",
    "text",
    "textbox",
    "timings",
    "value",
    "vm_step",
]
