import inspect
import re
import sys

import pytest

import minitvm as mt
from minitvm.debug import random_program
from minitvm.lessons import let_chains as lesson

FIX, TRANSFER = "let_chains.fix", "let_chains.transfer"
MEMO_TEST, MEMO_ENTRY = " and node not in self.memo_map", "self.memo_map[node] = None"


def function(body):
    return mt.Function([lesson._X], body)


def test_before_stops_at_the_limit_and_after_takes_what_tvm_took():
    limit = sys.getrecursionlimit()
    assert lesson.before.accepts(function(lesson._chain(1_900)))
    with pytest.raises(mt.Error, match="2,000 nested visits"):
        lesson.before.accepts(function(lesson._chain(20_000)))
    assert lesson.after.accepts(function(lesson._chain(50_000)))
    assert sys.getrecursionlimit() == limit


def test_both_agree_with_the_compiler_on_short_programs():
    cases = [case for case in lesson._CASES.values() if not lesson._is_long(case)]
    cases += [random_program(seed)["main"] for seed in range(30)]
    for case in cases:
        right = mt.well_formed(case) and not mt.free_vars(case)
        assert lesson.before.accepts(case) == lesson.after.accepts(case) == right, case


def test_the_starter_is_before(starter):
    report = str(lesson.check(starter(FIX)))
    assert "a long chain" in report
    assert report == str(lesson.check(lesson.before))


@pytest.mark.parametrize(
    ("edit", "finding"),
    [
        (("in opened:", "in []:"), "first variable escapes"),
        (("in opened:", "in opened[:1]:"), "middle variable escapes"),
        (("in opened:", "in opened[-1:]:"), "first variable escapes"),
        (("opened.append(node.var)", "self.close(node.var)"), "a short chain"),
        (("self.visit(node)", "pass"), "the last body"),
        (("self.bind(node)", "self.open(node.var)"), "a fault in a value"),
        ((MEMO_TEST, ""), "met last"),
        ((MEMO_ENTRY, "pass"), "met first"),
        ((MEMO_ENTRY, "self.memo_map[let] = None"), "binds `%b` a second time"),
        (("self.bind(node)", "self.open(node.var); self.visit(node.value)"), "its own variable"),
        (("self.bind(node)", "self.visit(node.value); self.open(node.var)"), "calls itself"),
        (("in opened:", "in list(self.in_scope):"), "while that is not in scope"),
        (("self.close(var)", "self.close(var); self.ever_bound.discard(var)"), "in two chains"),
        (
            ("self.visit(node)", "if node in self.memo_map: return\n        self.visit(node)"),
            "an escape past",
        ),
        (("self.visit(node)", "len(opened) > 1000 or self.visit(node)"), "must be visited"),
        ((MEMO_TEST, MEMO_TEST + " and len(opened) < 100"), "stack still grows"),
    ],
)
def test_half_fixes_fail(variant, edit, finding):
    report = lesson.check(variant(FIX, *edit))
    assert not report.passed and finding in str(report)


def test_recursion_that_dodges_the_depth_limit_fails():
    class Dodger(lesson.ScopeChecker):
        def visit_let(self, let):
            self.bind(let)
            if isinstance(let.body, mt.Let) and let.body not in self.memo_map:
                self.memo_map[let.body] = self.visit_let(let.body)
            else:
                self.visit(let.body)
            self.close(let.var)

    assert "stack still grows" in lesson.check(Dodger).headline


@pytest.mark.parametrize("frames", [1, 10, 20])
def test_recursion_that_goes_on_in_a_new_thread_fails(frames):
    class TwoAtATime(lesson.ScopeChecker):
        def visit_let(self, let, padding=frames):
            if padding:
                return self.visit_let(let, padding - 1)
            lets, node = [], let
            while len(lets) < 2 and isinstance(node, mt.Let) and node not in self.memo_map:
                self.memo_map[node] = self.bind(node)
                lets, node = [*lets, node], node.body
            self.visit(node)
            for each in lets:
                self.close(each.var)

    assert "stack still grows" in lesson.check(TwoAtATime).headline


@pytest.mark.parametrize(("marks_first", "case"), [(True, "too early"), (False, "and a body")])
def test_listing_the_chain_before_looking_at_its_values_fails(marks_first, case):
    class Listing(lesson.ScopeChecker):
        def visit_let(self, node):
            chain = []
            while isinstance(node, mt.Let) and node not in self.memo_map:
                chain.append(node)
                node = node.body
            self.memo_map.update(dict.fromkeys(chain if marks_first else []))
            for each in chain:
                self.memo_map[each] = self.bind(each)
            self.visit(node)
            for each in chain:
                self.close(each.var)

    assert case in str(lesson.check(Listing))


def test_an_answer_that_takes_quadratic_time_passes(variant):
    slow = "opened = [var for var in opened] + [node.var]"
    assert lesson.check(variant(FIX, "opened.append(node.var)", slow)).passed


def test_an_empty_subclass_of_the_mended_checker_fails():
    assert "leaves all the work" in lesson.check(type("Empty", (lesson.after,), {})).headline


def test_a_stack_of_tasks_passes():
    class Tasks(lesson.ScopeChecker):
        def visit_let(self, let):
            tasks = [(False, let)]
            while tasks:
                leaving, node = tasks.pop()
                if leaving:
                    self.memo_map[node] = self.close(node.var)
                elif type(node) is not mt.Let or node in self.memo_map:
                    self.visit(node)
                else:
                    self.bind(node)
                    tasks += [(True, node), (False, node.body)]

    assert lesson.check(Tasks).passed


def test_length_alone_pins_only_the_original():
    assert "1 of 4" in lesson.check_pin([function(lesson._chain(3_000))]).headline


@pytest.mark.parametrize(
    "edit",
    [
        ("reversed(waiting)", "waiting"),
        ("self.visit(node.var)", "node.var"),
        ("self.visit(node.value)", "node.value"),
        ("old if unchanged else ", ""),
        ("self.memo_map[old] = body", "pass"),
        (MEMO_TEST, ""),
        ("return body", "pass"),
        ("value is old.value", "str(value) == str(old.value)"),
        ("mt.Let(var, value, body)", "mt.Let(var, self.visit(value), body)"),
        ("self.visit(node.var)", "self.visit_var(node.var)"),
        (
            "self.memo_map[old] = body",
            "self.memo_map[waiting[-1][0]] = self.memo_map.get(waiting[-1][0], body)",
        ),
        (MEMO_TEST, MEMO_TEST + " and len(waiting) < 100"),
    ],
)
def test_wrong_mutators_fail(variant, edit):
    assert not lesson.check_transfer(variant(TRANSFER, *edit)).passed


@pytest.mark.parametrize(
    "lost", ["var is old.var and ", "value is old.value and ", " and body is old.body"]
)
def test_a_mutator_must_notice_a_change_in_any_one_child(variant, lost):
    assert not lesson.check_transfer(variant(TRANSFER, lost, "")).passed


def test_rebuilding_the_unchanged_end_of_a_chain_fails(variant):
    whole_chain = "all(v is o.var and x is o.value for o, v, x in waiting) and "
    answer = variant(TRANSFER, "var is old.var and value is old.value and ", whole_chain)
    assert "rebuilt for no reason" in lesson.check_transfer(answer).headline


@pytest.mark.parametrize("looks_ahead", [True, False])
def test_a_mutator_that_works_from_the_end_must_still_visit_from_the_start(looks_ahead):
    class FromTheEnd(mt.ExprMutator):
        def visit_let(self, let):
            chain, node = [], let
            while isinstance(node, mt.Let) and node not in self.memo_map:
                if looks_ahead:
                    self.visit(node.var)
                    self.visit(node.value)
                chain.append(node)
                node = node.body
            for each in reversed(chain):
                self.memo_map[each] = super().visit_let(each)
            return self.memo_map[let]

    report = lesson.check_transfer(FromTheEnd)
    assert report.passed if looks_ahead else "another order" in report.headline


def test_a_pin_that_fools_every_checker_is_not_blamed_on_the_learner():
    use = -lesson._A
    escapes = function(mt.Tuple([mt.Let(lesson._A, -lesson._X, use), use]))
    assert "The checker accepts this" in lesson.check_pin([escapes]).headline


def test_the_widget_shows_which_shapes_overflow():
    view = lesson.investigate()
    overflows = dict(zip(lesson._SHAPES.values(), [1, 0, 2], strict=True))
    for at in view.positions():
        shown = repr(view.move(**at))
        assert shown.count("[bad]") == overflows[at["shape"]] * (at["length"] > 2_000)
        if at["shape"] is lesson._chain:
            assert "Greatest depth: 4." in shown


def test_the_quiz_agrees_with_runs(right_options):
    quiz = lesson.predict()
    right = right_options(quiz)
    assert len(right) == 1 and "calls" in right[0]
    assert lesson.before.accepts(function(lesson._SHAPES["lets side by side"](5_000)))
    assert lesson.before.accepts(function(mt.Tuple([lesson._chain(1_000) for _ in range(10)])))
    with pytest.raises(mt.Error):
        lesson.before.accepts(function(lesson._SHAPES["calls, with no let"](5_000)))


def test_the_diff_is_that_of_before_and_upstreams_loop(notebooks):
    text = "".join(cell["source"] for cell in notebooks["let_chains"].cells)
    lines = re.search(r"```diff\n(.*?)```", text, re.DOTALL)[1].splitlines(keepends=True)
    for version, other in (lesson.before, "+"), (lesson.plain_loop, "-"):
        assert "".join(x[1:] for x in lines if x[0] != other) in inspect.getsource(version)


def test_the_depth_error_fits_the_width_of_a_cell():
    with pytest.raises(mt.Error) as caught:
        mt.ExprMutator().visit(lesson._chain(2_500))
    assert max(map(len, str(caught.value).splitlines())) <= 80


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    stacks = []

    def note_stack(frame, event, callee):
        if event == "c_call" and frame.f_code is mt.post_order.__code__:
            names = frame.f_locals
            if callee == names.get("stack", []).pop and names["node"] is lesson._X:
                stacks.append(list(names["stack"]))

    nested = lesson._SHAPES["calls, with no let"](1_000)
    sys.setprofile(note_stack)
    try:
        mt.post_order(nested)
    finally:
        sys.setprofile(None)
    [stack] = stacks
    assert right == f"All {sum(isinstance(node, mt.Call) for node in stack):,}"
