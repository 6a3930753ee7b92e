import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import minitvm as mt


@pytest.fixture
def shell(tmp_path):
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "minitvm")
    return shell


def test_a_cell_is_typed_drawn_and_named(shell):
    shown = shell.run_cell_magic("relay", " m ", "fn (%x: Tensor[(2), float32]) { sum(%x) }")
    assert mt.evaluate(shell.user_ns["m"], [1, 2]) == 3
    assert "sum(%x) /* ty=float32 */" in shown.summary()
    assert "Graph of" in shown.summary()


def test_an_ill_typed_program_is_kept_and_its_fault_shown(shell):
    shown = shell.run_cell_magic("relay", "m", "add(1, 1f)")
    assert "found int32 and float32" in shown.summary()
    assert isinstance(shell.user_ns["m"], mt.IRModule)


def test_a_parse_error_counts_lines_as_the_cell_does_and_loses_nothing(shell):
    shell.user_ns["m"] = "earlier"
    with pytest.raises(UsageError, match=r"(?s)3 \| ad\(.*m is unchanged"):
        shell.run_cell_magic("relay", "m", "let %a = 1;\nad(%a, %a)")
    assert shell.user_ns["m"] == "earlier"


@pytest.mark.parametrize("name", ["two names", "1st", "class"])
def test_the_name_must_be_a_python_name(shell, name):
    with pytest.raises(UsageError, match="one Python name"):
        shell.run_cell_magic("relay", name, "1")


@pytest.mark.parametrize(
    ("cell", "line", "marked", "said"),
    [
        (
            "// A comment.\n\nfn (%a: int32) {\n\n  %7 = add(%a, %a);\n  maximum(%7, 2f)\n}",
            7,
            "maximum(%7, 2f)",
            "%7 is int32.",
        ),
        (
            "fn (%a: int32) {\n%1 = (let %v = %a; %0 = -1; %2 = abs(%v); %2);\nadd(%1, %2) }",
            4,
            "%2",
            "%v is used outside",
        ),
        ("free_var %t: (int32, int32);\n\n%t.3", 4, "%t.3", "with a field 3"),
        ("def @main() {\r\n\r\n  @g(1) }", 4, "@g", "no @g"),
    ],
)
def test_a_type_error_is_marked_in_the_cells_own_text(shell, cell, line, marked, said):
    shown = shell.run_cell_magic("relay", "", cell).summary().partition("\nGraph of")[0]
    *_, quoted, carets = [row for row in shown.splitlines() if "is left out" not in row]
    assert shown.startswith(f"Line {line}: ") and said in shown
    assert quoted.split()[0] == str(line)
    assert quoted[carets.index("^") : len(carets)] == marked


@pytest.mark.parametrize(
    "text",
    [
        "fn (%x: Tensor[(2, 3), float32]) {\n%0 = add(%x, transpose(%x));\n%x }",
        "free_var %x: Tensor[(2, 3), float32];\n%0 = add(%x, transpose(%x));\n%1 = exp(%0); %x",
        "def @f(%x: float32) { if (True) { let %y = %x;\n%0 = add(%y, 1); %y } else { %x } }",
        "\n%0 = add(1, 1f);\n%0 = add(1, 1); %0",
    ],
)
def test_an_unused_node_is_type_checked_all_the_same(shell, text):
    shown = shell.run_cell_magic("relay", "m", text).summary()
    assert "[bad]" in shown
    assert "Line 3: add" in shown
    assert "Line 3: `%0` is left out" in shown
    assert mt.structural_equal(shell.user_ns["m"], mt.parse(text))


def test_a_well_typed_unused_node_is_said_to_be_left_out(shell):
    shown = shell.run_cell_magic("relay", "", "%0 = exp(1f);\n%1 = tanh(1f);\n%1").summary()
    assert "Line 2: `%0` is left out" in shown
    assert not any(word in shown for word in ("[bad]", "exp", "`%1`"))


def test_blank_lines_above_the_magic_are_counted(shell):
    assert "Line 4" in shell.run_cell("\n\n%%relay\nadd(1, 1f)").result.summary()
