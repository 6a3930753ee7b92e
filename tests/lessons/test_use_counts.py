import dataclasses
import inspect
import re
import sys
from collections import Counter

import pytest

import minitvm as mt
from minitvm.debug import random_inputs, random_program, same_value
from minitvm.ir.analysis import let_values
from minitvm.lessons import use_counts as lesson
from minitvm.transform.dead_code import live_nodes

FIX, TRANSFER = "use_counts.fix", "use_counts.transfer"
stack = lesson._stack


def uses(counter, function):
    visitor = counter()
    visitor.visit(function)
    return visitor.uses


@pytest.mark.parametrize("depth", [12, 14, 16, 18])
def test_visits_double_with_each_layer_before_and_grow_by_four_after(depth):
    _, seen = lesson._count(lesson.before, stack(depth), limit=1_000_000)
    assert seen.total() == 2 ** (depth + 1) + 4
    assert lesson.visits(lesson.after, stack(depth)) == 4 * depth + 4


def test_a_deep_program_is_given_up():
    with pytest.raises(mt.Error, match="stopped after 100 visits"):
        lesson._count(lesson.before, stack(40), 100)
    assert mt.structural_equal(lesson.RemoveLets(lesson.after)(stack(40))["main"], stack(40))


def test_with_the_memo_on_the_pass_breaks_the_program():
    with pytest.raises(mt.TypeCheckError, match="%a"):
        mt.infer_type(lesson.RemoveLets(lesson.once)(stack(1)))


@pytest.mark.parametrize("seed", range(15))
def test_after_caps_the_old_counts_and_agrees_with_the_compiler(seed):
    mod = random_program(seed, ["let", "if", "tuples", "closures", "recursion"])
    old, new = uses(lesson.before, mod["main"]), uses(lesson.after, mod["main"])
    assert new == {var: min(count, 2) for var, count in old.items()}
    kept = let_values(mt.transform.DeadCodeElimination()(mod)["main"])
    assert {var for var in let_values(mod["main"]) if new[var]} == kept.keys()
    inputs, result = random_inputs(mod), lesson.RemoveLets(lesson.after)(mod)
    assert same_value(mt.evaluate(mod, *inputs), mt.evaluate(result, *inputs))


def test_the_starter_is_before(starter):
    assert uses(starter(FIX), stack(5)) == uses(lesson.before, stack(5))
    assert str(lesson.check(starter(FIX))) == str(lesson.check(lesson.before))


@pytest.mark.parametrize(
    ("name", "finding"),
    list(zip(lesson.check_pin.faulty, ["slow", "too low", "slow", "too high"], strict=True)),
)
def test_half_fixes_fail(name, finding):
    assert finding in lesson.check(lesson.check_pin.faulty[name]).headline


def test_limiting_only_calls_fails(variant):
    answer = variant(FIX, "<= 2:", "<= 2 or not isinstance(expr, mt.Call):")
    assert "layers of tuples" in str(lesson.check(answer))


@pytest.mark.parametrize(
    ("edit", "case"),
    [
        (("self.uses[var] == 1 and ", ""), "a let that is used twice"),
        (("self.uses[var] == 1", "self.uses[var] == 2"), "a let that is used once"),
        (("self.uses[var] += 1", "self.uses[var] += 1 + (self.uses[var] == 0)"), "one use"),
        (
            ("self.arrivals[expr] <= 2", "self.arrivals[expr] <= 2 and self.uses[lesson._A] < 2"),
            "too low",
        ),
        (("<= 2:", "<= 2 or isinstance(getattr(expr, 'op', 0), mt.Function):"), "to a function"),
        (
            (
                "def visit_let",
                "def visit_function(s, f): s.visit(f.body) if f.params else 0\n    def visit_let",
            ),
            "called twice",
        ),
        (
            (
                "def visit_let",
                "def visit_if(s, b): [*map(s.visit, b.children()[1:])]\n    def visit_let",
            ),
            "a condition",
        ),
        (("[expr] += 1", "[str(expr)] += 1", "[expr] <= 2", "[str(expr)] <= 2"), "of one name"),
    ],
)
def test_slips_in_counting_fail(variant, edit, case):
    report = lesson.check(variant(FIX, *edit))
    assert not report.passed and case in str(report)


def test_a_report_shows_the_uses_though_they_lie_in_the_middle_of_a_long_program():
    b, twin, y = mt.var("b"), mt.var("b"), lesson._X
    for i in range(100):
        y = twin + twin + y if i == 50 else -y
    function = mt.Function([lesson._X], mt.Let(b, lesson._X, mt.Let(twin, b, y)))
    report = str(dataclasses.replace(lesson.check, cases=[function])(lesson.once))
    name = re.search("count for `(.*?)`, 1, is too low", report)[1]
    assert f"add({name}, {name})" in report.partition("The lines with")[2].partition("What")[0]
    assert "Expected:\n    2 or more" in report


def test_a_slow_counter_is_told_where_its_visits_went():
    assert re.search(r"\d+ of them had gone to one node, `%a`", str(lesson.check(lesson.before)))


def test_a_loop_over_every_path_fails_though_it_makes_one_visit():
    class Loop(mt.ExprVisitor):
        def visit(self, expr):
            self.uses, values, pending = Counter(), let_values(expr), [expr]
            while pending:
                node = pending.pop()
                self.uses[node] += 1
                if node in values and self.uses[node] == 1:
                    pending.append(values[node])
                pending += [node.body] if isinstance(node, mt.Let) else node.children()

    assert "did not finish" in lesson.check(Loop).headline


def test_counting_edges_passes(variant):
    assert lesson.check(variant(FIX, "<= 2:", "<= 1 or isinstance(expr, mt.Var):")).passed


def test_counting_edges_without_the_visitors_methods_passes():
    class Edges(mt.ExprVisitor):
        def visit(self, expr):
            self.uses = {}
            for node in live_nodes(expr):
                for child in [node.body] if isinstance(node, mt.Let) else node.children():
                    self.uses[child] = self.uses.get(child, 0) + 1

    assert lesson.check(Edges).passed


def test_an_empty_subclass_of_the_mended_counter_fails():
    assert "leaves all the work" in lesson.check(type("Empty", (lesson.after,), {})).headline


def test_a_counter_without_counts_is_told_so():
    assert "`self.uses`" in lesson.check(mt.ExprVisitor).headline


def test_a_deep_stack_alone_pins_only_two_versions():
    assert "2 of 4" in lesson.check_pin([stack(40)]).headline


def test_wrong_numbers_of_copies_fail(variant):
    for edit in [
        ("+= found[node]", "+= 1"),
        ("reversed(order)", "order"),
        ("in node.children()", "in set(node.children())"),
        ("found[expr] = 1", "found[expr] = 1.0"),  # A float cannot hold 3 ** 40.
        ("return found", "return len(found)"),
    ]:
        assert not lesson.check_transfer(variant(TRANSFER, *edit)).passed, edit


def test_a_report_on_copies_points_at_the_node(variant):
    report = str(lesson.check_transfer(variant(TRANSFER, "+= found[node]", "+= 1")))
    assert "A node `%x`" in report and "%0 = negative(%x);" in report.partition("The node:")[2]
    no_ops = "return {n: k for n, k in found.items() if not isinstance(n, mt.Op)}"
    assert "Missing:\n    ['add']" in str(
        lesson.check_transfer(variant(TRANSFER, "return found", no_ops))
    )


def test_copies_by_levels_pass():
    def copies(expr):
        found, level = Counter(), Counter([expr])
        while level:
            found.update(level)
            below = Counter()
            for node, count in level.items():
                for child in node.children():
                    below[child] += count
            level = below
        return found

    assert lesson.check_transfer(copies).passed


def test_the_widget_blames_only_the_counter_that_enters_once():
    view = lesson.investigate()
    for at in view.positions():
        assert ("[bad]" in repr(view.move(**at))) == (at["counter"] is lesson.once)


def test_the_table_and_the_plot_have_the_same_names_marks_and_numbers():
    view = lesson.investigate()
    for counter, depth in (lesson.before, 10), (lesson.once, 2), (lesson.after, 6):
        shown = repr(view.move(counter=counter, depth=depth)).replace(" [marked]", "")
        header, *rows = [line.split(" | ") for line in shown.splitlines() if " | " in line]
        lines = re.findall(r"(?m)^  (\w.*): (.*)", shown.partition("Plot:")[2])
        assert header[1:] == [
            f"{sign} {name}" for sign, (name, _) in zip("●■▲", lines, strict=True)
        ]
        for column, (_, numbers) in enumerate(lines, 1):
            assert numbers == ", ".join(row[column].replace(",", "") for row in rows)


def test_the_quiz_agrees_with_a_run(right_options):
    quiz = lesson.predict()
    right = right_options(quiz)
    assert right == [str(uses(lesson.once, stack(1))[lesson._A])]


def test_the_diff_is_that_of_before_and_after(notebooks):
    text = "".join(cell["source"] for cell in notebooks["use_counts"].cells)
    lines = re.search(r"```diff\n(.*?)```", text, re.DOTALL)[1].splitlines(keepends=True)
    for version, other in (lesson.before, "+"), (lesson.after, "-"):
        assert "".join(x[1:] for x in lines if x[0] != other) in inspect.getsource(version)


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    taken = []

    def note_pops(frame, event, callee):
        if event == "c_call" and frame.f_code is live_nodes.__code__ and callee.__name__ == "pop":
            taken.append(frame.f_locals["pending"][-1])

    sys.setprofile(note_pops)
    try:
        live_nodes(stack(3))
    finally:
        sys.setprofile(None)
    assert right == str(taken.count(lesson._A))


def test_the_widget_can_leave_out_the_mended_counter():
    view = lesson.investigate({"every time": lesson.before, "once": lesson.once})
    for at in view.positions():
        shown = repr(view.move(**at))
        assert "twice" not in shown and ("[bad]" in shown) == (at["counter"] is lesson.once)
