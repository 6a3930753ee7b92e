"""A ✓ is never given to an answer that is not the code on the page."""

from answers import notebook_of
from lab_driver import browse, serve

RUN_TAGGED = """([tag, source]) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    const index = notebook.widgets.findIndex(cell => cell.model.getMetadata("tags")?.includes(tag));
    notebook.activeCellIndex = index;
    if (source) notebook.activeCell.model.sharedModel.setSource(source);
    return jupyterapp.commands.execute("notebook:run-cell")
        .then(() => notebook.widgets[index].outputArea.node.innerText);
}"""
RUN_ACTIVE = """source => {
    jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(source);
    return jupyterapp.commands.execute("notebook:run-cell");
}"""


def test_a_check_says_that_the_answers_last_run_failed(tmp_path):
    right = notebook_of("tour.build").solution("tour.build")
    with serve("minitvm", "lab", str(tmp_path)) as address, browse(address) as lab:

        def check(answer):
            lab.page.evaluate(RUN_TAGGED, ["answer:tour.build", answer])
            return lab.page.evaluate(RUN_TAGGED, ["check:tour.build", None])

        lab.wait_for_notebook("00_tour.ipynb")
        lab.run_all()
        assert "✓ Passed" in check(right)
        stale = check(right + "\n)")
        assert "✗ Not yet" in stale
        assert "failed (SyntaxError)" in stale
        assert "✓ Passed" in check(right)

        uses_one = "softplus = mt.log(one + mt.exp(x))"
        assert "✓ Passed" in check(f"one = mt.const(1.0)\n{uses_one}")
        assert "left over" in check(uses_one)

        lab.command("notebook:insert-cell-above")
        lab.page.evaluate(RUN_ACTIVE, "one = mt.const(1.0)")
        assert "✓ Passed" in check(uses_one)
        lab.command("notebook:move-cursor-up")
        lab.command("notebook:delete-cell")
        assert "left over" in check(uses_one)
