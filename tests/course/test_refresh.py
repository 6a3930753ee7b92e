import nbformat
import pytest
import refresh


def test_saves_plain_outputs_that_do_not_churn(write_notebook):
    cells = ["import ipywidgets\nipywidgets.IntSlider()", *["print(1, flush=True); print(2)"] * 2]
    path = write_notebook(*cells)
    assert refresh.refresh(path)
    assert not refresh.refresh(path)

    notebook = nbformat.read(path, as_version=4)
    slider, first, second = notebook.cells
    assert notebook.metadata == refresh.METADATA
    assert slider.metadata == {}
    assert slider.outputs[0].data == {"text/plain": "IntSlider(value=0)"}
    assert [output.text for output in first.outputs] == ["1\n2\n"]
    assert first.id != second.id


@pytest.mark.parametrize(
    "cell", ["1 / 0", "import warnings; warnings.warn('hm')", ("raises-exception", "1 / 0")]
)
def test_red_output_fails_and_saves_nothing(write_notebook, capsys, cell):
    path = write_notebook(cell)
    before = path.read_bytes()
    assert refresh.main([str(path)]) == 1
    assert "work.ipynb: FAILED" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_a_picture_is_kept_until_its_summary_changes_or_it_is_redrawn(write_notebook):
    def picture_after(shown, about, *options):
        notebook = nbformat.read(path, as_version=4)
        notebook.cells[1].source = f"Measured(views.text({shown!r}), {about!r})"
        nbformat.write(notebook, path)
        assert refresh.main([str(path), *options]) == 0
        return nbformat.read(path, as_version=4).cells[1].outputs[0].data["image/png"]

    path = write_notebook(
        "from minitvm import views\nfrom minitvm.views.timing import Measured", ""
    )
    first = picture_after("1 ms", "A time")
    assert picture_after("2 ms", "A time") == first
    assert picture_after("2 ms", "A time", "--redraw") != first
    assert picture_after("1 ms", "Another time") == first
