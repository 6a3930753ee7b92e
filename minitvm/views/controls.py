"""Controls, and the live view that draws a panel for each position of them."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from minitvm.budget import OutOfSteps
from minitvm.views.outputs import Live, Panel, page
from minitvm.views.panels import Text, as_panel, column, text

Values: TypeAlias = Iterable[Any] | Mapping[str, Any]
"""The values that a control offers. A mapping gives each a name to show."""


@dataclass(frozen=True)
class Control:
    """A description of a control. `options` gets the values of the controls before it."""

    kind: str
    label: str
    options: Callable[..., Values]
    start: Any = None
    play: bool = False

    def offered(self, earlier: Mapping[str, Any]) -> tuple[list[str], list[Any]]:
        """Return the names and the values on offer."""
        options = self.options(**earlier)
        values = list(options.values() if isinstance(options, Mapping) else options)
        if not values:
            raise ValueError(f"The control {self.label!r} has no values.")
        return [str(x) for x in (options if isinstance(options, Mapping) else values)], values


def _options(values: Values | Callable[..., Values]) -> Callable[..., Values]:
    if callable(values):
        return values
    fixed = dict(values) if isinstance(values, Mapping) else list(values)
    return lambda **_: fixed


def slider(
    label: str, values: Values | Callable[..., Values], start: Any = None, *, play: bool = False
) -> Control:
    """A slider over a range, a list, or a mapping from name to value.

    `values` may be a function of the controls before this one: `lambda depth, **_: range(depth)`.
    """
    return Control("slider", label, _options(values), start, play)


def step_slider(count: int) -> Control:
    """A slider with a play button, over the steps from 0 to `count - 1`."""
    return slider("Step", {f"{i} of {count - 1}": i for i in range(count)}, play=True)


def choice(label: str, values: Values | Callable[..., Values], start: Any = None) -> Control:
    """A drop-down list. `values` is as for `slider`."""
    return Control("choice", label, _options(values), start)


def checkbox(label: str, start: bool = False) -> Control:
    """A box to tick."""
    return Control("checkbox", label, _options([False, True]), start)


def textbox(label: str, start: str = "", *, examples: Iterable[str] = ()) -> Control:
    """A line to type in, read on Enter. `View.positions` tries the `examples` too."""
    return Control("textbox", label, _options([start, *examples]), start)


class _Input:
    """A control's widgets. `input` holds the text that was typed, or else an option's number."""

    def __init__(self, control: Control, earlier: Mapping[str, Any]) -> None:
        import ipywidgets

        self.control = control
        self.names: list[str] = []
        self.values: list[Any] = []
        self.readout = ipywidgets.Label()
        common = {"description": control.label, "style": {"description_width": "initial"}}
        match control.kind:
            case "slider":
                # Without "snap", the track ignores a click that comes soon after another.
                self.input = ipywidgets.IntSlider(readout=False, behavior="snap", **common)
            case "choice":
                self.input = ipywidgets.Dropdown(**common)
            case "checkbox":
                self.input = ipywidgets.Checkbox(indent=False, **common)
            case _:
                self.input = ipywidgets.Text(continuous_update=False, **common)
        self.widget = ipywidgets.HBox([self.input]).add_class(f"mt-{control.kind}")
        self.offer(earlier)
        if control.start is not None:
            self.set(control.start)
        if control.kind == "slider":
            self.widget.children += (self.readout, *(self._player() if control.play else ()))
            self.input.observe(self._draw_slider_afresh, "max")

    def _draw_slider_afresh(self, change: object) -> None:
        """The End key goes to the `max` that a slider was drawn with. A new box draws it again."""
        import ipywidgets

        self.widget.children = (ipywidgets.Box([self.input]), *self.widget.children[1:])

    def _player(self) -> list[Any]:
        """Make a button that has a name. `Play` only keeps the time, since its own have none."""
        import ipywidgets

        clock = ipywidgets.Play(self.input.value, max=self.input.max, interval=1200)
        clock.layout.display = "none"
        button = ipywidgets.ToggleButton(layout={"width": "70px"})
        ipywidgets.dlink((self.input, "max"), (clock, "max"))
        ipywidgets.dlink(
            (button, "value"), (button, "description"), {False: "Play", True: "Pause"}.get
        )
        ipywidgets.jslink((self.input, "value"), (clock, "value"))
        ipywidgets.jslink((button, "value"), (clock, "playing"))
        return [button, clock]

    def offer(self, earlier: Mapping[str, Any]) -> None:
        """Bring the options up to date with the controls before this one."""
        names, self.values = self.control.offered(earlier)
        if self.control.kind == "slider":
            self.input.max = len(names) - 1
            self.readout.layout.min_width = f"{max(map(len, names)) + 1}ch"
            self.readout.value = names[self.input.value]
        elif self.control.kind == "choice" and names != self.names:
            self.input.options = [(name, i) for i, name in enumerate(names)]
            self.input.index = 0
        self.names = names

    def get(self) -> Any:
        """Return the value that the control stands at."""
        return self.input.value if self.control.kind == "textbox" else self.values[self.input.value]

    def set(self, value: Any) -> None:
        """Move the control as a user would."""
        if self.control.kind in ("textbox", "checkbox"):
            self.input.value = value
            return
        # Identity comes first, since arrays do not compare, and 0.0 equals -0.0.
        found = [i for i, option in enumerate(self.values) if option is value]
        if not found and value not in self.values:
            raise ValueError(f"The control {self.control.label!r} does not offer {value!r}.")
        self.input.value = found[0] if found else self.values.index(value)

    def __str__(self) -> str:
        if self.control.kind == "checkbox":
            return f"{'☑' if self.get() else '☐'} {self.control.label}"
        shown = self.get() if self.control.kind == "textbox" else self.names[self.input.value]
        return f"{self.control.label}: {shown}"


class View(Live):
    """Controls above a panel. `panel` is what it shows now, and `widget` the live whole."""

    panel: Panel

    def __init__(self, draw: Callable[..., Panel | str], controls: Mapping[str, Control]) -> None:
        import ipywidgets

        self.draw, self.controls, self._busy = draw, controls, False
        self._inputs: dict[str, _Input] = {}
        for name, control in controls.items():
            if not isinstance(control, Control):
                raise TypeError(f"{name} must be a slider, choice, checkbox or textbox.")
            self._inputs[name] = _Input(control, self.values)
            self._inputs[name].input.observe(self._refresh, "value")
        self._html = ipywidgets.HTML()
        bar = ipywidgets.Box([live.widget for live in self._inputs.values()])
        self.widget = ipywidgets.VBox([bar.add_class("mt-controls"), self._html])
        self.widget.add_class("mt-view").add_class("mt-live")
        self._refresh()

    @property
    def values(self) -> dict[str, Any]:
        """Where each control stands."""
        return {name: live.get() for name, live in self._inputs.items()}

    @property
    def indices(self) -> list[int]:
        """Which of its options each control stands at. A text box counts as at its first."""
        inputs = self._inputs.values()
        return [0 if x.control.kind == "textbox" else int(x.input.value) for x in inputs]

    def _refresh(self, change: object = None) -> None:
        if self._busy:  # One control is moving another.
            return
        self._busy = True
        try:
            values: dict[str, Any] = {}
            for name, live in self._inputs.items():
                live.offer(values)
                values[name] = live.get()
            self.panel = as_panel(self.draw(**values))
        except Exception as error:
            self.panel = failure(error)  # The last picture must not pass for this position's.
            raise
        finally:
            self._busy = False
            sliders = [x.input.value for x in self._inputs.values() if x.control.kind == "slider"]
            self._html.value = page(self.panel, sliders[-1] if sliders else None)

    def move(self, **values: Any) -> Panel:
        """Set some of the controls, through their widgets, and return what is then shown."""
        if unknown := values.keys() - self._inputs.keys():
            raise TypeError(f"There is no control {min(unknown)}, only {', '.join(self._inputs)}.")
        for name, live in self._inputs.items():
            if name in values:
                live.set(values[name])
        return self.panel

    def positions(self, limit: int | None = None) -> list[dict[str, Any]]:
        """List every setting of the controls, for `move`, or a seeded sample of `limit` of them."""
        found: list[dict[str, Any]] = [{}]
        for name, live in self._inputs.items():
            found = [{**at, name: value} for at in found for value in live.control.offered(at)[1]]
            if limit is not None and len(found) > limit:
                found = [
                    found[i] for i in sorted(random.Random(0).sample(range(len(found)), limit))
                ]
        return found

    def settings(self) -> str:
        """Say in a line where the controls stand."""
        return "    ".join(map(str, self._inputs.values()))

    def saved(self) -> Panel:
        return column(Text(self.settings(), kind="small"), self.panel)


def failure(error: BaseException, who: str = "") -> Panel:
    """Show an exception in place of a result."""
    advice = " Does a loop never end?" if isinstance(error, OutOfSteps) else ""
    return text(f"{who}{type(error).__name__}: {str(error)[:600]}{advice}", "bad")


def explore(draw: Callable[..., Panel | str], /, **controls: Control) -> View:
    """Show `draw(**values)` under the controls, and draw it again whenever one of them moves."""
    return View(draw, controls)
