"""One multiple-choice question."""

from collections.abc import Mapping

from minitvm.views.outputs import Live, Panel, page
from minitvm.views.panels import Text, column, text


class Quiz(Live):
    """A question with nothing chosen yet. `panel` is the reply on show."""

    panel: Panel

    def __init__(self, question: str, options: Mapping[str, str], answer: str | None) -> None:
        import ipywidgets

        if len(options) < 2 or (answer is not None and answer not in options):
            raise ValueError("A quiz needs two options or more, and its answer is one of them.")
        self.question, self.options, self._answer = question, dict(options), answer
        labelled = [(option.replace("`", ""), option) for option in options]
        self._choices = ipywidgets.RadioButtons(options=labelled, value=None)
        # An arrow key may choose each option that it passes, so choosing must not be answering.
        self._choices.observe(self._wait, "value")
        self._submit = ipywidgets.Button(description="Answer")
        self._submit.on_click(self._judge)
        self._reply = ipywidgets.HTML(layout={"min_height": "64px"})
        asked = ipywidgets.HTML(f'<div class="mt-panel">{text(question).html()}</div>')
        self.widget = ipywidgets.VBox([asked, self._choices, self._submit, self._reply])
        self.widget.add_class("mt-view").add_class("mt-live")
        self._wait()

    def _wait(self, change: object = None) -> None:
        self._show(Text("Choose one, and then press Answer.", kind="small"))

    def _judge(self, button: object) -> None:
        if (chosen := self._choices.value) is not None:
            self._show(self.reply(chosen))

    def reply(self, option: str) -> Panel:
        """Return what the quiz says to an option."""
        verdict = "good" if option == self._answer else "bad"
        return text(self.options[option], "marked" if self._answer is None else verdict)

    def _show(self, panel: Panel) -> None:
        self.panel = panel
        self._reply.value = f'<div role="status">{page(panel)}</div>'

    def move(self, option: str) -> Panel:
        """Choose an option and answer with it, through the buttons, and return the reply."""
        self._choices.value = option
        self._submit.click()
        return self.panel

    def positions(self) -> list[dict[str, str]]:
        """List the options, for `move`."""
        return [{"option": option} for option in self.options]

    def saved(self) -> Panel:
        return column(self.question, *[f"○ {option}" for option in self.options])


def quiz(question: str, options: Mapping[str, str], answer: str | None = None) -> Quiz:
    """Ask a question. `options` maps each option to its reply, and `answer` is the right option.

    A saved notebook shows the question and the options, and neither the replies nor the answer.
    """
    return Quiz(question, options, answer)
