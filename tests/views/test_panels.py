import base64
import doctest
import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import minitvm as mt
from minitvm import views

PANELS = {
    "text": lambda name: views.text(name, "bad"),
    "listing": lambda name: views.listing(name),
    "listing's note": lambda name: views.listing("x", {0: name}),
    "cell": lambda name: views.table([[name]]),
    "header": lambda name: views.table([[1]], header=[name], index=["row"]),
    "legend": lambda name: views.legend({"good": name}),
    "title": lambda name: views.row("x", titles=[name]),
    "graph": lambda name: views.graph(mt.exp(mt.Var(name))),
    "diagram": lambda name: views.diagram({0: name, 1: "b"}, [(0, 1)], {1: name}),
    "diff": lambda name: views.diff("old", name),
    "plot": lambda name: views.plot(lambda axes: axes.set_title(name), name, size=(200, 100)),
}


def picture(panel):
    return base64.b64decode(panel._repr_mimebundle_()[0]["image/png"])


@pytest.mark.parametrize("make", PANELS.values(), ids=PANELS)
def test_names_stay_text(make, read):
    name = '<b>&"x \\N $\\x$'
    panel = make(name)
    assert name in read(panel).text
    assert "b" not in read(panel).tags
    assert name in panel.summary()
    assert picture(panel) != picture(make("other"))


def test_a_panel_displays_as_html_opaque_picture_and_summary():
    data, metadata = views.column("Hello", views.table([[1, 2]]))._repr_mimebundle_()
    assert data.keys() == {"text/html", "image/png", "text/plain"}
    assert data["text/plain"] == "Hello\n1 | 2"
    assert metadata["image/png"]["alt"] == "Hello 1 | 2"
    picture = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGBA")
    assert picture.getchannel("A").getextrema() == (255, 255)
    assert picture.getpixel((0, 0)) == (255, 255, 255, 255)


def test_a_state_has_a_sign_as_well_as_a_colour(read):
    for panel in views.table([[1]], {(0, 0): "bad"}), views.listing("a", {0: "bad"}):
        assert "✗" in read(panel).text


def test_a_listing_of_fixed_height_follows_its_mark():
    shown = views.listing("\n".join(map(str, range(100))), {50: "current"}, height=5).summary()
    assert shown.splitlines() == [
        "   [… 49 lines above]",
        "  49",
        "▶ 50",
        "  51",
        "   [… 48 lines below]",
    ]


def test_a_table_formats_arrays_with_our_formatter():
    grid = views.table(np.float32([[0.1, 2.5]]), {(0, 1): ("bad", "lost")}, header="ab", index="r")
    assert grid.summary() == " | a | b\nr | 0.1 | 2.5 [bad: lost]"


@pytest.mark.parametrize(
    "make",
    [
        views.column,
        views.row,
        lambda: views.table([]),
        lambda: views.listing(""),
        lambda: views.text(""),
        lambda: views.diagram({}),
    ],
)
def test_empty_panels_draw(make):
    assert picture(make()).startswith(b"\x89PNG")


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no state 'red'"):
        views.text("x", "red")
    with pytest.raises(TypeError, match="found int"):
        views.column(3)
    with pytest.raises(ValueError, match="2 panels"):
        views.row("a", "b", titles=["only one"])


def test_plots_share_no_ids_and_follow_the_theme(read):
    plot = views.plot(lambda axes: axes.semilogy([1, 10, 100], label="calls"), "Growth")
    page = read(views.row(plot, plot))
    assert len(set(page.ids)) == len(page.ids) > 0
    assert "style" not in page.tags
    assert "mathdefault" not in page.text
    assert "currentColor" in plot.html()
    assert plot.summary() == "Plot: Growth\n  calls: 1, 10, 100"


def test_drawing_needs_no_system_fonts_or_programs_and_no_matplotlib(tmp_path):
    program = (
        "import sys, minitvm as mt; from minitvm import views;"
        "views.graph(mt.exp(mt.var('x')))._repr_mimebundle_();"
        "assert 'matplotlib' not in sys.modules"
    )
    bare = {"PATH": "", "FONTCONFIG_FILE": str(tmp_path / "none.conf")}
    run = subprocess.run([sys.executable, "-c", program], env=bare, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_the_guide_is_true():
    results = doctest.testmod(views)
    assert results.attempted and not results.failed
