import inspect
import re

import pytest

import minitvm as mt
from minitvm import debug
from minitvm.lessons import unused_functions as lesson

FIX, PIN, TRANSFER = (f"unused_functions.{word}" for word in ("fix", "pin", "transfer"))
METHOD = "def visit_global_var(self, var):\n        self.mark(var.name_hint)"
PATCH = """def visit(self, expr):
        for child in expr.children():
            if isinstance(child, mt.GlobalVar) and isinstance(expr, {}):
                self.mark(child.name_hint)
        super().visit(expr)"""
AS_GLOBAL = "v.name_hint in s.mod and s.mark(v.name_hint)"
IF_USED = "(v.var in mt.post_order(v.body) and s.visit(v.value), s.visit(v.body))"
BRANCHES = "(s.visit(v.true_branch), s.visit(v.false_branch))"

SEARCHES_OF_THE_TEXT = [
    (lambda name, text: f"@{name}" in text, False),
    (lambda name, text: f"@{name}(" in text, False),
    (lambda name, text: re.search(rf"\b{name}\b", text), False),
    (lambda name, text: re.search(rf"(?<!%)\b{name}\b", text), False),
    (lambda name, text: name in re.findall("@([a-z]+)", text), False),
    (lambda name, text: name in re.findall(r"@(\w+)", text), True),
]


def led_to(mod, start, mentioned):
    """Follow the arrows that a search of the printed text finds, slowly."""
    texts, found = {name: str(mod[name]) for name in mod}, set()
    for _ in mod:
        found |= {name for name in mod for user in found | {start} if mentioned(name, texts[user])}
    return found


def arrows(mod, name):
    return {node.name_hint for node in mt.post_order(mod[name]) if isinstance(node, mt.GlobalVar)}


@pytest.fixture(scope="module")
def names(notebooks):
    """The programs and helpers that the notebook defines."""
    return notebooks["unused_functions"].names_before(PIN)


def test_a_global_bound_by_let_is_lost_as_in_tvm(names):
    with pytest.raises(mt.TypeCheckError, match="has no @double"):
        mt.vm.compile(names["renamed"], [lesson.before])
    assert mt.vm.compile(names["renamed"], [lesson.after]).run(3) == 6


def test_the_old_pass_knows_two_places(names):
    kept = [at for at, mod in names["programs"].items() if "quadruple" in lesson.before()(mod)]
    assert kept == ["a callee", "an argument"]


def test_after_agrees_with_the_compiler_and_the_starter_with_before(starter):
    features = ["globals", "recursion", "let", "if", "tuples", "closures"]
    old, builtin = starter(FIX)(), mt.transform.RemoveUnusedFunctions()
    for mod in [
        *lesson.check.cases.values(),
        *[debug.random_program(i, features) for i in range(20)],
    ]:
        assert lesson.after().reachable(mod) == builtin.reachable(mod)
        assert lesson.before().reachable(mod) == old.reachable(mod)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (METHOD, PATCH.format("mt.Call | mt.Let"), "a first branch"),
        (METHOD, PATCH.format("mt.Call | mt.Let | mt.If | mt.Tuple"), "a function's result"),
        ("self.mark(var.name_hint)", "self.live.add(var.name_hint)", "a chain"),
        ("if name not in self.live", "if True", "calls itself"),
        ("def reachable", "def unused", "leaves all the work"),
        ('tracer.mark("main")', "tracer.mark(next(iter(mod)))", "written backwards"),
        (METHOD, f"{METHOD}\n    visit_var = lambda s, v: {AS_GLOBAL}", "like a variable"),
        (METHOD, f"{METHOD}\n    visit_let = lambda s, v: {IF_USED}", "an unused let"),
        (METHOD, f"{METHOD}\n    visit_if = lambda s, v: {BRANCHES}", "in a condition"),
        ("return tracer.live", "return set(mod)", "A dead function is kept"),
        ('tracer.mark("main")', 'tracer.visit(mod["main"])', "A live function is deleted"),
    ],
)
def test_half_fixes_fail(variant, old, new, complaint):
    report = lesson.check(variant(FIX, old, new))
    assert not report.passed
    assert complaint in str(report)


@pytest.mark.parametrize(("mentioned", "right"), SEARCHES_OF_THE_TEXT)
def test_a_search_of_the_text_passes_only_if_it_matches_whole_globals(mentioned, right):
    class Searching(mt.transform.RemoveUnusedFunctions):
        def reachable(self, mod):
            return {"main"} | led_to(mod, "main", mentioned)

    def recursive(mod):
        return {name for name in mod if name in led_to(mod, name, mentioned)}

    for report in lesson.check(Searching), lesson.check_transfer(recursive):
        assert report.passed == right and "at random" not in str(report)


def test_one_sweep_through_the_module_fails():
    class Sweep(mt.transform.RemoveUnusedFunctions):
        def reachable(self, mod):
            live = {"main"}
            for name in mod:
                live |= arrows(mod, name) if name in live else set()
            return live

    assert "written backwards" in str(lesson.check(Sweep))


def test_a_pass_that_remembers_its_last_module_fails(variant):
    remembered = "self.live = getattr(self, 'live', set()) | tracer.live\n        return self.live"
    assert "a second" in lesson.check(variant(FIX, "return tracer.live", remembered)).headline


def test_leaving_the_work_to_the_compiler_fails():
    assert "the course's own code" in lesson.check(mt.transform.RemoveUnusedFunctions).headline
    assert "leaves all the work" in lesson.check(type("Empty", (lesson.after,), {})).headline


def test_an_answer_that_looks_in_every_place_passes(variant):
    assert lesson.check(variant(FIX, METHOD, PATCH.format("mt.Expr"))).passed


def test_each_module_of_the_pin_catches_its_own_share(solution):
    reports = [lesson.check_pin([mod]) for mod in solution(PIN)]
    assert [str(report).count("Caught") for report in reports] == [3, 1, 1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("leads_to(mod, name)}", "mentions(mod[name])}"),
        ("set(), mentions(mod[start])", "set(), [start]"),
        ("for name in mod if", 'for name in leads_to(mod, "main") if'),
        ("if name not in seen", "if True"),
        ("mt.post_order(function)", "[getattr(n, 'op', 0) for n in mt.post_order(function)]"),
    ],
)
def test_wrong_transfers_fail(variant, old, new):
    assert not lesson.check_transfer(variant(TRANSFER, old, new)).passed


def test_trimming_the_ends_of_the_call_graph_fails():
    def recursive(mod):
        left = set(mod)
        for _ in mod:
            used = set().union(*[arrows(mod, name) for name in left])
            left = {name for name in left & used if arrows(mod, name) & left}
        return left

    assert "between two loops" in str(lesson.check_transfer(recursive))


@pytest.mark.parametrize(
    ("turns_back", "case"),
    [
        (lambda name, path, seen: name in seen, "two ways round"),
        (lambda name, path, seen: len(path) > 5, "a long loop"),
    ],
)
def test_a_search_for_loops_that_turns_back_too_soon_fails(turns_back, case):
    def recursive(mod):
        found, seen = set(), set()

        def walk(name, path):
            if name in path:
                found.update(path[path.index(name) :])
            elif not turns_back(name, path, seen):
                seen.add(name)
                for other in arrows(mod, name):
                    walk(other, [*path, name])

        for name in mod:
            walk(name, [])
        return found

    assert case in str(lesson.check_transfer(recursive))


def test_a_transfer_may_return_a_list(solution):
    recursive = solution(TRANSFER)
    assert lesson.check_transfer(lambda mod: sorted(recursive(mod))).passed


@pytest.mark.parametrize(("sign", "tracer"), [("-", lesson.OldTracer), ("+", lesson.NewTracer)])
def test_the_printed_diff_is_that_of_before_and_after(notebooks, sign, tracer):
    [cell] = [c["source"] for c in notebooks["unused_functions"].cells if "```diff" in c["source"]]
    lines = re.findall(rf"^[{sign}](.+)$", cell, re.MULTILINE)
    assert inspect.getsource(tracer).splitlines()[3:] == [f"    {line}" for line in lines]


def test_every_position_of_every_control(names):
    view = lesson.investigate(names["programs"])
    assert "never reached `@double`, `@quadruple`." in repr(view)
    for position in view.positions():
        old, new = repr(view.move(**position)).split("After the commit")
        assert "[bad]" not in new
        if position["step"] == 4:
            assert ("[bad]" not in old) == (position["place"] in ("a callee", "an argument"))


def test_the_quiz_is_right_about_each_option(names):
    quiz = lesson.predict()
    first = "def @call_first(%t: (fn (float32) -> float32, float32)) { %t.0(%t.1) }"
    for position in quiz.positions():
        main = f"def @main(%x: float32, %c: bool) {{ {position['option'].strip('`')} }}"
        mod = mt.parse(names["LIBRARY"] + first + main)
        mt.infer_type(mod)
        assert ("double" in lesson.before()(mod)) == ("[good]" in repr(quiz.move(**position)))


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    x = mt.var("x", shape=())
    mod = mt.IRModule({"main": mt.Function([x], mt.Call(mt.GlobalVar("ghost"), [x]))})
    assert mt.transform.RemoveUnusedFunctions().reachable(mod) == set(re.findall("`(.+?)`", right))
    with pytest.raises(mt.TypeCheckError, match="@ghost"):
        mt.infer_type(mod)
