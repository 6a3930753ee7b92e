import inspect
import re

import pytest

import minitvm as mt
from minitvm import debug
from minitvm.lessons import visit_the_arguments as lesson
from minitvm.vm.bytecode import Invoke

FIX, PIN, TRANSFER = (f"visit_the_arguments.{word}" for word in ("fix", "pin", "transfer"))
ARGS = "[self.visit(arg) for arg in call.args]"
PRIMITIVE = "is_primitive:\n            return mt.Call(callee, args, call.attrs)"
GLOBAL = "GlobalVar):\n            return mt.Call(callee, args, call.attrs)"


@pytest.fixture(scope="module")
def names(notebooks):
    """The programs and helpers that the notebook defines."""
    return notebooks["visit_the_arguments"].names_before(PIN)


def invokes(mod, inliner):
    code = mt.vm.compile(mod, [inliner]).functions["main"].code
    return sum(isinstance(instruction, Invoke) for instruction in code)


def test_the_old_pass_misses_the_inner_call_until_it_runs_again(names):
    old, new, twice = names["old_pass"], names["new_pass"], names["twice"]
    assert isinstance(old(twice)["main"].body, mt.Let)
    assert [arg.op.is_primitive for arg in new(twice)["main"].body.args] == [True]
    again = old(mt.transform.ToANormalForm()(old(twice)))
    calls = [node for node in mt.post_order(again["main"]) if isinstance(node, mt.Call)]
    assert not any(isinstance(call.op, mt.Var) for call in calls)


@pytest.mark.parametrize(("n", "calls"), [(1, 1), (2, 3), (3, 5), (5, 9), (10, 19)])
def test_calls_are_doubled_as_in_tvm(names, n, calls):
    mod = mt.IRModule.from_expr(names["chain"](n), names["shared"])
    assert (invokes(mod, lesson.before), invokes(mod, lesson.after)) == (calls, n)


def test_doubled_work_leaves_the_value_right(names):
    for inliner in (lesson.before, lesson.after):
        assert mt.vm.compile(names["shared"], [inliner]).run([1, 2]).tolist() == [6, 12]


def test_a_shared_let_is_bound_twice_only_if_it_is_rebuilt(names):
    mod = names["shared_let"]
    with pytest.raises(mt.TypeCheckError, match="%v is bound twice"):
        mt.vm.compile(mod, [lesson.before])
    assert mt.vm.compile(mod, [lesson.after]).run([1, 2]).tolist() == [12, 48]
    untouched = mt.parse(str(mod).replace("@double(%x)", "exp(%x)"))
    assert mt.well_formed(lesson.before().visit(untouched["main"]))


def test_after_agrees_with_the_compiler_and_the_starter_with_before(names, starter):
    for seed in range(30):
        mod = debug.random_program(seed, ["primitives", "globals", "closures", "recursion", "let"])
        assert mt.structural_equal(names["new_pass"](mod), mt.transform.InlinePrimitives()(mod))
    for mod in lesson.check.cases.values():
        results = [inliner().visit(mod["main"]) for inliner in (starter(FIX), lesson.before)]
        assert mt.structural_equal(*results)


@pytest.mark.parametrize(
    ("old", "new", "case"),
    [
        (PRIMITIVE, PRIMITIVE.replace("args", "call.args"), "a primitive's argument"),
        (GLOBAL, GLOBAL.replace("args", "call.args"), "a global's argument"),
        (ARGS, "[*map(self.visit, call.args[:1]), *call.args[1:]]", "two arguments"),
        (ARGS, "[*call.args[:-1], *map(self.visit, call.args[-1:])]", "two arguments"),
        (PRIMITIVE, PRIMITIVE.replace(", call.attrs", ""), "a primitive's call has attributes"),
        (GLOBAL, GLOBAL.replace(", call.attrs", ""), "a global's call has attributes"),
        ("super().visit_call(call)", "mt.Call(call.op, args)", "an operator's call"),
        ("self.visit(arg)", "self.visit_call(arg) if type(arg) is mt.Call else arg", "shared"),
        ("self.visit(arg)", "self.memo_map.clear() or self.visit(arg)", "shared"),
        ("self.visit(arg)", "Inliner().visit(arg)", "a primitive's argument"),
        ("if function.is_primitive:", "if False:", "the inside of a primitive"),
        (" and callee.is_primitive", "", "not primitive"),
        ("while callee", "if callee", "a chain of variables"),
        (ARGS, "[*map(self.visit, call.args[:2]), *call.args[2:]]", "three arguments"),
        ("self.visit(arg)", "self.visit(arg) if type(arg) in (mt.Call, mt.Let) else arg", "not ca"),
        ("super().visit_call(call)", "mt.Call(call.op, args, call.attrs)", "function as the"),
        (
            "while callee in self.values:",
            "for _ in range(4):\n          if callee in self.values:",
            "a long chain",
        ),
    ],
)
def test_half_fixes_fail(variant, old, new, case):
    report = lesson.check(variant(FIX, old, new))
    assert not report.passed
    assert case in str(report)


def test_a_report_says_what_is_wrong(variant):
    assert "A call is not inlined" in lesson.check(lesson.before).headline
    assert "Too much" in lesson.check(variant(FIX, " and callee.is_primitive", "")).headline
    forgetful = variant(FIX, "self.visit(arg)", "self.memo_map.clear() or self.visit(arg)")
    assert "done twice" in lesson.check(forgetful).headline


class InheritedFirst(lesson.Inliner):
    """Looks at what the inherited method returns, and keeps a node that has not changed."""

    def visit_call(self, call):
        call = super().visit_call(call)
        callee = call.op
        while callee in self.values:
            callee = self.values[callee]
        direct = isinstance(callee, mt.GlobalVar) or getattr(callee, "is_primitive", False)
        return mt.Call(callee, call.args, call.attrs) if direct and callee is not call.op else call


@pytest.mark.parametrize("answer", [lesson.after, InheritedFirst])
def test_other_right_answers_pass(answer):
    assert lesson.check(answer).passed


@pytest.mark.parametrize(
    ("body", "caught"),
    [
        ("%f(%f(%x))", ["before the commit", "globals only"]),
        ("@double(%f(%x))", ["before the commit", "primitives only"]),
        ("@plus(%x, %f(%x))", ["before the commit", "primitives only", "first argument"]),
        ("%0 = %f(%x); add(%0, %0)", ["forgets"]),
        ("%f(%x, %x)", []),
    ],
)
def test_a_weak_pin_catches_only_its_share(notebooks, answer, body, caught):
    source = notebooks["visit_the_arguments"].cell("answer", PIN)["source"]
    report = lesson.check_pin(answer(PIN, source.replace("%f(%x)", body)))
    found = re.findall("Caught: (.*)", str(report))
    assert not report.passed
    assert all(words in name for words, name in zip(caught, found, strict=True))


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        (("        call = super().visit_call(call)\n", ""), "is left"),
        (("negate(call.args[1])", "mt.negative(call.args[1])"), "`negative` is left"),
        (("negate(call.args[1])", "call.args[1]"), "value has changed"),
        (("mt.negative(node)", "node * mt.const(-1.0)"), "neither rule makes"),
        (("call = super()", "self.memo_map.clear(); call = super()"), "done twice"),
        (("call.args[0], negate(call.args[1])", "negate(call.args[1]), call.args[0]"), "two rules"),
        (
            ("else mt.neg", "else mt.const(-node.data) if type(node) is mt.Constant else mt.neg"),
            "two rules",
        ),
        (("super().visit_call(call)", f"mt.Call(call.op, {ARGS}, call.attrs)"), "is left"),
    ],
)
def test_wrong_transfers_fail(variant, edits, complaint):
    report = lesson.check_transfer(variant(TRANSFER, *edits))
    assert not report.passed
    assert complaint in report.headline


def test_a_transfer_that_visits_its_own_new_nodes_passes(variant):
    top_down = variant(
        TRANSFER,
        *("        call = super().visit_call(call)\n", ""),
        *("mt.add(call.args[0], negate(call.args[1]))", "self.visit(call.args[0] + -call.args[1])"),
        *("negate(call.args[0])", "negate(self.visit(call.args[0]))"),
        *("return call\n", "return super().visit_call(call)\n"),
    )
    assert lesson.check_transfer(top_down).passed


def test_the_printed_diff_is_that_of_before_and_after(notebooks):
    text = "".join(cell["source"] for cell in notebooks["visit_the_arguments"].cells)
    lines = re.search("```diff\n(.*?)```", text, re.DOTALL)[1].splitlines()
    for version, other in [(lesson.before, "+"), (lesson.after, "-")]:
        code = "\n".join(" " * 8 + line[1:] for line in lines if line[0] != other)
        assert code in inspect.getsource(version)


def test_the_stepper_shows_the_fault_but_not_the_fix(names):
    stepper = lesson.investigate(names["twice"])
    shown = "".join(repr(stepper.move(**position)) for position in stepper.positions())
    assert "mt.Call(callee, call.args" in shown and "After.visit_call" not in shown
    assert "mt.Call(callee, args" not in shown


def test_every_position_of_every_control(names):
    stepper = lesson.investigate(names["twice"])
    assert "It skipped argument 1." in repr(stepper)
    assert stepper.values != stepper.positions()[-1]
    for view in (stepper, lesson.old_and_new(names["chain"]), lesson.predict()):
        panels = [repr(view.move(**position)) for position in view.positions()]
        assert len(set(panels)) == len(panels)


def test_an_inliner_that_knows_variables_by_name_fails(variant):
    by_name = variant(
        FIX,
        *("values[let.var]", "values[let.var.name_hint]"),
        *("while callee in", "while type(callee) is mt.Var and callee.name_hint in"),
        *("values[callee]", "values[callee.name_hint]"),
    )
    assert "two variables with one name" in str(lesson.check(by_name))


def test_an_empty_subclass_of_the_mended_pass_fails(answer):
    empty = answer(FIX, "class Inliner(lesson.after): pass")
    assert "leaves all the work" in lesson.check(empty).headline


def test_a_changed_value_is_shown_with_its_input_and_program(variant):
    report = lesson.check_transfer(variant(TRANSFER, "negate(call.args[1])", "call.args[1]"))
    assert list(report.rows[-1]) == ["Your result", "Run on", "Expected", "Actual"]


def test_the_pictures_tell_a_call_of_a_variable_from_a_call_of_a_function(names):
    pictures = [repr(lesson.callees(names[name])) for name in ("once", "inlined", "old", "new")]
    counts = [(x.count("of the variable %f"), x.count("of the function itself")) for x in pictures]
    assert counts == [(1, 0), (0, 1), (1, 1), (0, 2)]


def test_a_rule_keeps_sharing_only_with_the_arguments_that_the_last_quiz_says(names, right_options):
    def calls_left(choose):
        def rule(old, new):
            if isinstance(old, mt.Call) and isinstance(old.op, mt.GlobalVar):
                return mt.Call(old.op, choose(old, new))
            return new

        return names["count_calls"](mt.rewrite(names["shared"]["main"], rule))

    assert calls_left(lambda old, new: old.args) == 3
    assert calls_left(lambda old, new: new.args) == 2
    quiz = lesson.read_source()
    right = right_options(quiz)
    assert right == ["`new.args`"]
