import inspect
import re
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

import minitvm as mt
from minitvm import debug, loops
from minitvm.lessons import reused_storage as lesson
from minitvm.native.plan import Buffer

PIN, FIX, LIFETIMES, TRANSFER = (
    f"reused_storage.{word}" for word in ("pin", "fix", "lifetimes", "transfer")
)
ZEROS, DOUBLED = [[0, 0, 0], [0, 0, 0]], [[2, 4, 6], [8, 10, 12]]
RULE = "all(name in reshapes for name in lesson.operators(kernel))"


@pytest.fixture
def names(notebooks):
    return notebooks["reused_storage"].names_before(PIN)


@pytest.fixture
def run(names):
    return lambda program, planner: lesson.compile(program, planner).run(names["numbers"]).tolist()


def test_what_tvm_gave(names, run):
    w = mt.reshape(names["x"] + mt.const(1.0), [2, 3])
    flattened, reshaped = (v - mt.negative(v) for v in (names["v"], w))
    assert run(flattened, lesson.before) == ZEROS
    assert run(flattened, lesson.after) == DOUBLED
    assert run(reshaped, lesson.before) == run(reshaped, lesson.after) == DOUBLED


def test_only_the_fixed_version_passes(starter):
    assert lesson.check(lesson.after).passed
    assert not lesson.check(lesson.before).passed
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before))


def test_no_check_makes_machine_code(monkeypatch, solution):
    monkeypatch.delattr(loops.MachineCode, "__init__")
    assert lesson.check(solution(FIX)).passed and lesson.check_pin(solution(PIN)).passed


def test_weak_pins_fail(names, solution):
    v, x = names["v"], names["x"]
    w = mt.reshape(mt.exp(x), [2, 3])
    first, second = solution(PIN)
    for programs in [first], [second], [w, w - mt.exp(mt.exp(-w))], [mt.exp(x)], [v - -v, v]:
        assert not lesson.check_pin(programs).passed


def test_returning_a_view_of_a_view_is_not_enough(names):
    assert "3 of 4" in lesson.check_pin([mt.reshape(names["v"], [6])]).headline


def test_a_program_that_has_no_loops_catches_nothing():
    half = mt.var("x", shape=(2, 3), dtype="float16")
    assert "left to NumPy" in lesson.check_pin([-mt.reshape(-half, [6])]).headline


def test_a_pin_may_use_other_operators():
    y = mt.var("y", shape=(1, 4))
    view = mt.expand_dims(mt.squeeze(mt.tanh(y)), 1)
    programs = [view * mt.sigmoid(mt.exp(-view)), mt.squeeze(mt.exp(y))]
    assert lesson.check_pin(programs).passed


@pytest.mark.parametrize(
    ("edit", "reply"),
    [
        ((RULE, "True"), "wastes memory"),
        ((RULE, "False"), "overwritten"),
        (("all(", "any("), "wastes memory"),
        (('"squeeze", ', ""), "miss the view that `['squeeze']` makes"),
        (('"squeeze"', '"squeeze", "transpose"'), "wastes memory"),
        (('"squeeze"', '"squeeze", "strided_slice"'), "wastes memory"),
        ((RULE, "lesson.operators(kernel) in [[name] for name in reshapes]"), "overwritten"),
        ((RULE, "{*lesson.operators(kernel)[::2]} <= reshapes"), "wastes memory"),
        ((RULE, "lesson.operators(kernel)[-1] in reshapes"), "wastes memory"),
        ((RULE, "{*lesson.operators(kernel)[:3]} <= reshapes"), "wastes memory"),
        ((RULE, f"len(lesson.operators(kernel)) < 4 and {RULE}"), "overwritten"),
        (("name in reshapes", "name in reshapes or 'exp' in name"), "wastes memory"),
    ],
)
def test_half_fixes_fail(variant, edit, reply):
    assert reply in lesson.check(variant(FIX, *edit)).headline


def test_each_view_that_the_fix_could_miss_is_really_overwritten():
    class Blind(lesson.Planner):
        def may_be_view(self, kernel):
            return False

    for program in lesson.check.cases:
        passes = lesson._passes_for(program)
        executable = lesson.compile(program, Blind, passes)
        inputs = debug.random_inputs(program)
        is_right = debug.same_value(mt.evaluate(program, *inputs), executable.run(*inputs))
        assert is_right != any(kernel.is_view for kernel in executable.kernels.values())


@pytest.mark.parametrize("rule", ["kernel.is_view", "set(lesson.operators(kernel)) <= reshapes"])
def test_a_fix_written_another_way_passes(variant, rule):
    assert lesson.check(variant(FIX, RULE, rule)).passed


@pytest.mark.parametrize(
    "edit",
    [
        ("[owner[step.name]] = buffers", "[owner[step.name]] = step.reads"),
        ("[owner[step.name]] = buffers", "owner = {step.name: buffers[0]}"),
        ("[owner[step.name]] = buffers", "owner[step.name] = [*lives, 'x'][-1]"),
        ("for name in buffers:", "for name in buffers[:3]:"),
        ("for name in step.reads]", "for name in ''.join(step.reads)]"),
        ("if name in lives:", "if name not in ('x', 'y', '$0'):"),
        ("for name in buffers:", "for name in buffers * (not step.is_view):"),
        ("if name in lives:", "if lives.setdefault(name, (0, 0)):"),
    ],
)
def test_wrong_lifetimes_fail(variant, edit):
    report = lesson.check_lifetimes(variant(LIFETIMES, *edit))
    assert not report.passed and "at random" not in str(report)


def test_lifetimes_may_be_found_backwards(answer):
    source = """
    def lifetimes(steps):
        last, lives = {}, {}
        for number, step in reversed(list(enumerate(steps))):
            end = last.get(step.name, number)
            for name in step.reads:
                last[name] = max(last.get(name, 0), end if step.is_view else number)
            if not step.is_view:
                lives[step.name] = [number, end]
        return lives
    """
    assert lesson.check_lifetimes(answer(LIFETIMES, source)).passed


@pytest.mark.parametrize(
    "edit",
    [
        ("a[0] <= b[1] and b[0] <= a[1]", "a[0] <= b[0] <= a[1]"),
        ("a[0] <= b[1] and b[0] <= a[1]", "a[0] <= b[0] <= a[1] or a[0] <= b[1] <= a[1]"),
        ("a[0] <= b[1] and b[0] <= a[1]", "a[0] < b[1] and b[0] < a[1]"),
        ("start + size - 1", "start + size"),
        ("start + size - 1", "size"),
        ("start + size - 1", "start + max(size, 4) - 1"),
        ("combinations(lives, 2)", "combinations(list(lives)[:8], 2)"),
        ("        (a, b)\n", "        a + b\n"),
        ("overlap(spans[a], spans[b])", "places[a][0] == places[b][0]"),
        ("combinations(lives, 2)", "zip(lives, list(lives)[1:])"),
        ("combinations(lives, 2)", "[(a, b) for a in lives for b in lives if a != b]"),
    ],
)
def test_wrong_checkers_fail(variant, edit):
    assert not lesson.check_transfer(variant(TRANSFER, *edit)).passed


def test_one_owner_for_each_byte_fails():
    def clashes(lives, places):
        owner, found = {}, set()
        for name, (first, last) in lives.items():
            for cell in product(range(first, last + 1), range(places[name][0], sum(places[name]))):
                if cell in owner:
                    found.add((owner[cell], name))
                owner[cell] = name
        return list(found)

    report = lesson.check_transfer(clashes)
    assert not report.passed and "at random" not in str(report)


def test_the_suggested_look_at_a_plan_runs(notebooks, names, starter):
    text = "".join(cell["source"] for cell in notebooks["reused_storage"].cells)
    [code] = re.findall(r"`(lesson\.compile\(.*?)`", text)
    assert repr(eval(code, names | {"programs": starter(PIN)})) == repr(names["old"].plan)


def test_wrong_clashes_are_shown_as_they_were_returned():
    report = lesson.check_transfer(lambda *_: [("a", "b"), ("b", "a")])
    assert "[('a', 'b'), ('b', 'a')]" in str(report)


def test_clashes_may_come_in_any_order(solution):
    clashes = solution(TRANSFER)
    assert lesson.check_transfer(lambda *plan: {frozenset(x) for x in clashes(*plan)}).passed
    assert lesson.check_transfer(lambda *plan: [x[::-1] for x in clashes(*plan)][::-1]).passed


def test_the_checker_needs_lifetimes_of_its_own(names, solution):
    lifetimes, clashes = solution(LIFETIMES), solution(TRANSFER)
    for planner, expected in (lesson.before, [("$2", "$4")]), (lesson.after, []):
        executable = lesson.compile(names["program"], planner)
        places = {x.name: (x.offset, x.size) for x in executable.plan.buffers}
        believed = {x.name: (x.first, x.last) for x in executable.plan.buffers}
        real = lifetimes(lesson.steps(executable))
        assert clashes(believed, places) == []
        assert clashes({name: real[name] for name in places}, places) == expected


def test_the_picture_shows_harm_only_under_a_view_that_is_missed():
    view = lesson.investigate()
    for at in view.positions():
        shown = repr(view.move(**at))
        is_view = at["middle"] not in ("transpose", "strided_slice")
        is_missed = is_view and at["middle"] != "reshape" and at["planner"] is lesson.before
        assert ("still needed" in shown) == is_missed
        assert bool(re.search(r"\$3 \|.*overwritten", shown)) == (is_missed and at["now"] >= 3)
        assert bool(re.search(r"\$3 \|.*\| \$2", shown)) == (is_view and at["now"] >= 2)


def test_the_prediction_agrees_with_a_run(names, run, right_options):
    program = names["v"] + mt.abs(names["v"])
    old = lesson.compile(program, lesson.before)
    assert [buffer.offset for buffer in old.plan.buffers] == [0, 0]
    assert run(program, lesson.before) == DOUBLED
    assert not np.array_equal(old.run(-names["numbers"]), mt.evaluate(program, -names["numbers"]))
    assert right_options(lesson.predict()) == ["The right answer, 2 to 12"]


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    # The second buffer dies early, and leaves the gap.
    buffers = [
        Buffer("", loops.placeholder((size,), "uint8"), first, last)
        for size, first, last in [(64, 0, 9), (64, 1, 2), (64, 2, 9), (128, 3, 9)]
    ]
    plan = lesson.Planner.plan(SimpleNamespace(lifetimes=lambda *_: buffers), None, {})
    assert [buffer.offset for buffer in buffers[:3]] == [0, 64, 128] and plan.size == 320
    assert right_options(lesson.read_source()) == [f"At byte {buffers[3].offset}"]


def test_the_printed_diff_starts_from_before_and_mends_the_symptom(notebooks, names, run):
    [cell] = [c["source"] for c in notebooks["reused_storage"].cells if "```diff" in c["source"]]
    old, new = (re.findall(f"(?m)^[ {sign}](    .*)", cell) for sign in "-+")
    assert old == inspect.getsource(lesson.before.may_be_view).splitlines()
    defined = dict(vars(lesson))
    exec("\n".join(["class Patched(Planner):", *new]), defined)
    assert run(names["program"], defined["Patched"]) == DOUBLED
