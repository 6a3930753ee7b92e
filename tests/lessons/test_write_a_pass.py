import numpy as np
import pytest

import minitvm as mt
from minitvm import views
from minitvm.debug import random_inputs
from minitvm.debug.report import show
from minitvm.lessons import write_a_pass as lesson

VISIT_SOURCE = ("self.visit(source)", "source")
NO_ATTRS = (", link.attrs", "")
ONLY_ARGS = "mt.Call(call.op, [self.visit(arg) for arg in call.args], call.attrs)"
SUPER = "        super().visit_call(call)"
KNOWN = "all(isinstance(arg, mt.Constant) for arg in new.args)"
ACCEPTS = "not lesson.is_elementwise(call)"


def skips_arguments(kind):
    return SUPER, f"        (self.visit(call.op) if isinstance(call.op, {kind}) else {SUPER})"


@pytest.mark.parametrize(
    ("stage", "edit", "complaint"),
    [
        ("count", (SUPER, ""), "`counts` is wrong"),
        ("count", (SUPER, f"    {SUPER}"), "`counts` is wrong"),
        ("count", (SUPER, "        [self.visit(arg) for arg in call.args]"), "as the callee"),
        ("count", (SUPER, f"{SUPER}; self.memo_map.clear()"), "`counts` is wrong"),
        ("count", ("isinstance(call.op, mt.Op)", "True"), "AttributeError"),
        ("count", ("def __init__(self):\n        self.counts", "counts"), "its own"),
        ("count", ("counts[call.op.name]", "counts[call.op]"), "Each key"),
        ("count", skips_arguments("mt.Function"), "a function's argument"),
        ("count", skips_arguments("mt.Var"), "a variable's argument"),
        ("count", skips_arguments("mt.GlobalVar"), "a global's argument"),
        ("count", (SUPER, "        list(map(self.visit, call.children()[:3]))"), "and three"),
        ("count", (SUPER, f"{SUPER}\n    def visit_if(self, x): self.visit(x.cond)"), "branches"),
        ("count", ("mt.Op):", "mt.Op) and call.args:"), "no arguments"),
        ("count", ("self.counts.get(call.op.name, 0)", "(call.op.name in self.counts)"), "alike"),
        ("fold", (KNOWN, KNOWN.replace("new.args", "new.args[:2]")), "three arguments"),
        ("fold", (KNOWN, KNOWN.replace("Constant)", "Constant) and not arg.data.ndim")), "tensors"),
        ("fold", ("isinstance(new.op, mt.Op)", "type(new.op) in (mt.Op, mt.GlobalVar)"), "global"),
        ("fold", ("mt.evaluate(new)", "mt.evaluate(new).squeeze()"), "one element"),
        ("fold", ("and known", "and known and mt.evaluate(new).any()"), "zero"),
        ("wrap", (ACCEPTS, "len(call.args) != 1"), "Only elementwise"),
        ("wrap", (ACCEPTS, "call.op.pattern != mt.Pattern.ELEMENTWISE"), "no arguments"),
        ("wrap", ("super().visit_call(call)", "call.op(*map(self.visit, call.args))"), "one arg"),
        ("wrap", ("self.types[source]", "shape=(3,), dtype=self.types[source].dtype"), "one arg"),
        ("chain", ("elementwise(source)", "elementwise(source) and len(chain) < 4"), "long chain"),
        ("chain", ("lesson.is_elementwise(source)", "len(source.children()) == 2"), "Only elem"),
        ("wrap", ("call.op, [p]", "mt.negative if call.op is mt.abs else call.op, [p]"), "by add"),
        ("shared", ("== 1", "!= 2"), "three uses"),
        ("fold", ("mt.evaluate(new)", "mt.evaluate(new).tolist()"), "another dtype"),
        ("fold", ("super().visit_call(call)", ONLY_ARGS), "`exp` on constants is left"),
        ("fold", ("isinstance(new.op, mt.Op) and known", "not mt.free_vars(new)"), "alone"),
        ("fold", ("in new.args", "in call.args"), "`negative` on constants is left"),
        ("fold", ("super().visit_call(call)", "call"), "is left"),
        ("fold", ("isinstance(new.op, mt.Op) and ", ""), "a call of a function"),
        ("fold", ("mt.evaluate(new)", 'mt.evaluate(new), "float32"'), "integers"),
        ("fold", ("mt.evaluate(new)", "new.args[0].data"), "value has changed"),
        ("wrap", VISIT_SOURCE, "not in a primitive"),
        ("wrap", (", call.attrs", ""), "attributes"),
        ("wrap", (', attrs={"Primitive": 1}', ""), "not in a primitive"),
        ("wrap", ("call.op, [p]", "call.op, [source]"), "only its parameters"),
        ("wrap", ("self.types[source]", "self.types[call]"), "a change of dtype"),
        ("chain", ("reversed(chain)", "chain"), "value has changed"),
        ("chain", ("[body]", "[p]"), "Your result"),
        ("chain", ("while", "if"), "2 kernels, and 1 will do"),
        ("chain", VISIT_SOURCE, "not in a primitive"),
        ("chain", NO_ATTRS, "attributes"),
        ("shared", (" and self.uses[source] == 1", ""), "Work is repeated"),
        ("shared", ("uses[source]", "uses[call]"), "a shared result"),
        ("shared", ("self.visit(source)", "type(self).visit_call(self, source)"), "Not yet"),
        ("shared", ("== 1", "== 0"), "will do"),
    ],
)
def test_a_half_solution_fails_and_is_told_why(variant, stage, edit, complaint):
    report = getattr(lesson, f"check_{stage}")(variant(f"write_a_pass.{stage}", *edit))
    assert not report.passed
    assert complaint in repr(report)


def test_a_visitor_may_count_in_visit():
    class Count(mt.ExprVisitor):
        def __init__(self):
            self.counts = {}

        def visit(self, expr):
            for node in mt.post_order(expr):
                if isinstance(node, mt.Call) and isinstance(node.op, mt.Op):
                    self.counts[node.op.name] = self.counts.get(node.op.name, 0) + 1

    assert lesson.check_count(Count).passed


def test_the_built_in_folding_passes():
    class BuiltIn(mt.ExprMutator):
        def visit(self, expr):
            return mt.transform.FoldConstant()(expr)["main"]

    assert lesson.check_fold(BuiltIn).passed


class GrowKernels(mt.ExprMutator):
    """Fuses from the inputs onwards, by adding each call to the kernel before it."""

    def visit_function(self, function):
        self.types, self.uses = mt.infer_type(function), lesson.use_counts(function)
        return super().visit_function(function)

    def visit_call(self, call):
        new = super().visit_call(call)
        if not lesson.is_elementwise(call):
            return new
        [old_arg], [arg] = call.args, new.args
        p = body = mt.var("p", self.types[old_arg])
        if lesson.is_elementwise(old_arg) and self.uses[old_arg] == 1:
            [p], body, [arg] = arg.op.params, arg.op.body, arg.args
        return mt.Function([p], mt.Call(call.op, [body], call.attrs), attrs={"Primitive": 1})(arg)


def test_fusing_in_the_other_direction_passes():
    assert lesson.check_chain(GrowKernels).passed
    assert lesson.check_shared(GrowKernels).passed


def test_stage_four_computes_exp_twice_as_the_quiz_says(solution):
    x = mt.var("x", shape=(3,))
    e = mt.exp(x)
    fork = mt.Function([x], mt.tanh(e) + -e)
    for stage, times in ("chain", 2), ("shared", 1):
        assert str(solution(f"write_a_pass.{stage}")().visit(fork)).count("exp(") == times
    quiz = lesson.predict()
    assert [p["option"] for p in quiz.positions() if "Yes." in repr(quiz.move(**p))] == ["Twice"]


def test_every_step_of_the_views_runs_with_the_solutions(notebooks, solution):
    names = notebooks["write_a_pass"].names_before("write_a_pass.shared")
    model = mt.tanh(mt.nn.relu(names["x"] * mt.sqrt(mt.const(4.0))))
    pairs = [("Announce", "program"), ("Doubling", "old"), ("Fold", "wasteful")]
    shown = [views.step(names[walker], names[program]) for walker, program in pairs]
    shown.append(views.pipeline(model, [names["Fold"], solution("write_a_pass.shared")]))
    for view in shown:
        for position in view.positions():
            assert "raised" not in repr(view.move(**position))


def test_a_wrap_that_fuses_chains_fails(solution):
    assert "of its own" in lesson.check_wrap(solution("write_a_pass.shared")).headline


def test_a_changed_answer_is_shown_with_its_input(variant):
    backwards = variant("write_a_pass.chain", "reversed(chain)", "chain")
    [x] = random_inputs(lesson.check_chain.cases["a chain of two"])
    panels = lesson.check_chain(backwards).rows[-1]
    assert panels["Run on"] == f"%x = {show(x)}"
    assert (panels["Expected"], panels["Actual"]) == (show(-np.exp(x)), show(np.exp(-x)))
    assert "Primitive=1" in panels["Your result"]


def test_a_fold_may_be_slow_and_leave_calls_without_arguments(answer):
    source = """
    class Fold(mt.ExprMutator):
        def visit(self, expr):
            def once(old, new):
                known = {type(arg) for arg in getattr(old, "args", [])} == {mt.Constant}
                return mt.const(mt.evaluate(old)) if known and isinstance(old.op, mt.Op) else new

            for _ in mt.post_order(expr):
                expr = mt.rewrite(expr, once)
            return expr
    """
    assert lesson.check_fold(answer("write_a_pass.fold", source)).passed


def test_a_method_that_visits_its_own_node_starts_again_as_the_last_quiz_says(right_options):
    started = []

    class Circular(mt.ExprMutator):
        def visit_call(self, call):
            started.append(call)
            return self.visit(call)

    program = mt.exp(mt.var("x"))
    with pytest.raises(mt.Error, match="visits its own node again"):
        Circular().visit(program)
    assert len(started) > 100 and set(started) == {program}
    quiz = lesson.read_source()
    right = right_options(quiz)
    assert right == ["`visit_call` starts again, over and over"]
