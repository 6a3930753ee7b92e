import doctest
import subprocess
import sys
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st

import minitvm as mt
from minitvm.budget import OutOfSteps
from minitvm.lessons import checker, expect_error, try_out
from minitvm.lessons.checker import (
    Budget,
    Check,
    Pin,
    Report,
    Wrong,
    agrees_with,
    compare,
    must_raise,
    require,
)

CASES = [([1],), ([2, 1],)]
LISTS = st.tuples(st.lists(st.integers(0, 99)))
check = Check("demo.fix", "sort", agrees_with(sorted), CASES, LISTS, steps=5_000)
x = mt.var("x", shape=(2,))


def text(report):
    assert not report.passed
    return str(report)


def test_the_guide_is_true():
    assert doctest.testmod(checker) == (0, 8)


def test_no_lesson_is_imported_before_it_is_needed():
    code = "import sys, minitvm.lessons; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[2] for name in loaded if "minitvm.lessons." in name} == {"checker"}


def test_a_right_answer_passes_and_leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    texts = Check("demo.fix", "copy", lambda f, s: compare(s, f(s)), [""], st.text())
    assert texts(str).passed
    assert str(check(sorted)) == "✓ Passed. `sort` is right on 2 fixed cases, and on random ones."
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_random_counterexample_is_shrunk():
    report = text(check(lambda numbers: sorted(set(numbers))))
    assert "Input (found at random):\n    ([0, 0],)" in report


def test_shrinking_stops_in_time_with_what_it_has(monkeypatch):
    monkeypatch.setattr(checker.search, "SHRINKING_SECONDS", -1)
    calls = []

    def sort(numbers):
        calls.append(len(numbers) > 2)
        return sorted(numbers)[:2]

    assert "found at random" in text(check(sort))
    assert sum(calls) == 1


def test_an_answer_that_fails_only_once_still_fails():
    results = iter([True] * 10 + [False])
    assert not check(lambda numbers: sorted(numbers) if next(results, True) else [-1]).passed


@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(3), GeneratorExit()])
def test_an_exception_is_reported_at_the_learners_line(error):
    def sort(numbers):
        raise error

    report = text(check(sort))
    assert f"Line {sort.__code__.co_firstlineno + 1} of your code, in `sort`:" in report
    assert "    raise error\n" in report
    assert type(error).__name__ in report


def test_an_error_inside_the_compiler_is_reported_at_the_line_that_called_it():
    def sort(numbers):
        return mt.add(x, 1)

    assert "    return mt.add(x, 1)\nError:\n    TypeCheckError: Expected" in text(check(sort))


def test_endless_recursion_is_reported_alike_at_any_depth():
    def ping(numbers):
        return pong(numbers)

    def pong(numbers):
        return ping(numbers)

    roomy = Check("demo.fix", "sort", agrees_with(sorted), CASES)
    report = text(roomy(ping))
    assert "too deep" in report
    assert "return pong(numbers)" in report
    assert report == (lambda: text(roomy(ping)))()


def test_an_interrupt_gets_through():
    def sort(numbers):
        if len(numbers) > 2:
            raise KeyboardInterrupt
        return sorted(numbers)

    tracer, stdout = sys.gettrace(), sys.stdout
    with pytest.raises(KeyboardInterrupt):
        check(sort)
    assert (sys.gettrace(), sys.stdout) == (tracer, stdout)


def unwritten(numbers):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (..., "Write your answer as `sort`"),
        (None, "Write your answer as `sort`"),
        (unwritten, "still to write"),
        (lambda numbers: ..., "still to be filled in"),
        (lambda numbers: None, "`return` missing"),
        ([1], "should be a Python function, but is of type `list`"),
        (x, "should be a Python function, but is of type `Var`"),
        (lambda: 1, "takes 0 positional arguments"),
    ],
)
def test_an_unfinished_answer_gets_a_kind_message(candidate, words):
    assert words in text(check(candidate))


def test_a_class_is_told_from_an_instance_and_from_another_class():
    classes = Check("demo.fix", "Mine", lambda cls, _: cls().visit(x), kind=type[mt.ExprMutator])
    assert (
        str(classes(type("Mine", (mt.ExprMutator,), {"visit": lambda *_: x})))
        == "✓ Passed. `Mine` is right."
    )
    assert "is an instance" in text(classes(mt.ExprMutator()))
    assert "subclass of `ExprMutator`, but is the class `ExprVisitor`" in text(
        classes(mt.ExprVisitor)
    )


def test_a_kind_may_be_a_union_or_have_parameters():
    either = Check("demo.fix", "shape", lambda *_: None, kind=tuple[int, ...] | int)
    assert either((1, 2)).passed
    assert "should be of type `tuple` or `int`, but is of type `str`" in text(either("1"))


LOOPS = [
    "while True: pass",
    "while True:\n  pass",
    "while True: continue",
    "while True:\n  try: n = 1\n  except Exception: pass",
    "while True:\n  try:\n   while True: pass\n  except Exception: pass",
    "while True:\n  try:\n   while True: pass\n  except: pass",
    "while True:\n  try: mt.post_order(x)\n  except BaseException as error: continue",
    "try:\n  while True: pass\n except: return sorted(numbers)",
    "[0 for _ in iter(int, 1) if False]",
    "sum(1 for _ in iter(int, 1))",
    "while True: print('again')",
]


@pytest.mark.parametrize("loop", LOOPS)
def test_an_endless_loop_is_stopped(loop):
    names = {"mt": mt, "x": x}
    exec(f"def sort(numbers):\n {loop}", names)
    assert "did not finish within 5,000 steps" in text(check(names["sort"]))
    assert check(sorted).passed


def test_a_budget_counts_work_and_restores_the_tracer():
    def work(n):
        for _ in range(n):
            mt.post_order(x)

    def tracer(frame, event, arg):
        return None

    small, large, earlier = Budget(), Budget(), sys.gettrace()
    sys.settrace(tracer)
    try:
        small.run(work, 100)
        large.run(work, 1000)
        with pytest.raises(OutOfSteps):
            Budget(small.used - 1).run(work, 100)
        Budget(small.used).run(work, 100)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(earlier)
    assert large.used == pytest.approx(10 * small.used, rel=0.02)


def test_a_judge_can_set_a_tighter_budget_of_its_own():
    def judge(count, n):
        compare(n, Budget(50).run(count, n))

    quick = Check("demo.fix", "count", judge, [1, 100])
    assert quick(lambda n: n).passed
    assert "within 50 steps" in text(quick(lambda n: sum(1 for _ in range(n))))


def test_prints_are_held_back_and_the_failing_cases_are_shown(capsys):
    def sort(numbers):
        print("got", numbers, object())
        print("x" * 100_000, file=sys.stderr)
        warnings.warn("careful", stacklevel=1)
        return numbers

    report = text(check(sort))
    assert "Printed:\n    got [2, 1] <object object>\n" in report
    assert len(report) < 1000
    assert capsys.readouterr() == ("", "")


@dataclass
class Case:
    node: mt.Call
    data: np.ndarray
    axes: list


def test_a_candidate_cannot_spoil_a_case_and_nodes_keep_their_identity():
    case = Case(x + x, np.zeros(2), [1])

    def spoil(given):
        require(given.node is case.node, "The node was copied.")
        given.data[0] = 1
        given.axes.clear()

    assert Check("demo.fix", "f", lambda f, given: f(given), [case])(spoil).passed
    assert (case.data.tolist(), case.axes) == ([0, 0], [1])
    assert "Input:\n    ([1],)" in text(check(lambda numbers: numbers.clear() or numbers))


def test_named_cases_and_escaped_html():
    named = Check("demo.fix", "f", lambda f, case: compare(case, f()), {"<i>": '<b>&"x'})
    page = named(lambda: "<script>")._repr_html_()
    assert "Input (&lt;i&gt;)" in page
    assert "&lt;b&gt;&amp;&quot;x" in page
    assert "<script>" not in page


def test_a_report_is_not_mistaken_for_a_bool():
    with pytest.raises(TypeError, match="passed"):
        bool(check(None))


@pytest.mark.parametrize(
    ("expected", "same", "different"),
    [
        (x + x, x + x, x * x),
        (mt.TensorType((None,)), mt.TensorType([None]), mt.TensorType((3,))),
        (np.float32([1, np.nan]), np.float32([1 + 1e-6, np.nan]), np.float64([1, np.nan])),
        ((1, 2), [1, 2], (1, 2, 3)),
        ([1, 2], np.array([1, 2]), np.array([1, 3])),
        ({"a": 0.3}, {"a": 0.1 + 0.2}, {"a": 0.3, "b": 0}),
        (3, np.int64(3), np.array([3, 3])),
        ({x}, {x}, {mt.var("x")}),
    ],
)
def test_compare(expected, same, different):
    compare(expected, same)
    with pytest.raises(Wrong):
        compare(expected, different)


def test_an_exact_comparison_allows_no_rounding():
    with pytest.raises(Wrong):
        compare([0.3], [0.1 + 0.2], exact=True)


def test_a_refusal_must_be_matched():
    def rule(n):
        return mt.TensorType([n])

    rules = Check("demo.fix", "rule", agrees_with(rule), [(1,), (-1,)])
    assert rules(rule).passed
    report = text(rules(lambda n: rule(abs(n))))
    assert "raises TypeCheckError\nActual:\n    returns Tensor[(1), float32]" in report
    assert "extent" in must_raise(mt.Error, rule, -1).message


def spin(n):
    while n < 0:
        pass
    return n


def judge_abs(version, n):
    require(n != 0, "Zero has no sign.")
    compare(abs(n), version(n))


FAULTY = {"the original": spin, "always negate": lambda n: -n}
pin = Pin("demo.pin", "inputs", judge_abs, abs, FAULTY, kind=list[int], steps=1_000)


def test_a_pin_passes_only_when_every_version_is_caught():
    assert text(pin([1])).endswith("✗ Missed: the original\n✓ Caught: always negate")
    assert text(pin([-1])).endswith("✓ Caught: the original\n✗ Missed: always negate")
    assert pin([1, -1]).passed


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([], "Put from 1 to 50 inputs"),
        ([1] * 51, "Put from 1 to 50 inputs"),
        (1, "should be of type `list`"),
        ([1, "2"], "`inputs[1]` should be of type `int`, but is of type `str`"),
        ([...], "`inputs[0]` is still to be filled in"),
        ([1, -1, 0], "Zero has no sign.\n`inputs[2]` must work with the right version"),
    ],
)
def test_a_pin_explains_an_invalid_input(inputs, words):
    assert words in text(pin(inputs))


def test_a_pin_takes_a_test():
    def test(version):
        assert (version(1), version(-1)) == (1, 1)

    def too_strict(version):
        assert version(1) == 2

    tests = Pin("demo.pin", "test", lambda version, test: test(version), abs, FAULTY, steps=1_000)
    assert tests(test).passed
    assert "You catch 0 of 2" in text(tests(lambda version: None))
    assert "assert version(1) == 2" in text(tests(too_strict))


def test_try_out_gives_the_value_or_a_report(capsys):
    assert try_out(lambda: print("hello") or 3) == 3
    assert capsys.readouterr().out == "hello\n"
    assert "did not finish" in text(try_out(lambda: spin(-1), steps=100))
    assert "ZeroDivisionError" in text(try_out(lambda: 1 / 0))


def test_expect_error_shows_the_error_and_insists_on_it(capsys):
    with expect_error(mt.TypeCheckError):
        mt.TensorType([-1])
    assert "TypeCheckError: An extent" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="nothing was raised"), expect_error(mt.Error):
        pass
    with pytest.raises(KeyError), expect_error(mt.Error):
        raise KeyError


def test_a_slow_answer_passes():
    def sort(numbers):
        for _ in range(200_000):
            pass
        return sorted(numbers)

    assert Check("demo.fix", "sort", agrees_with(sorted), CASES)(sort).passed


def test_an_answer_that_doubles_a_string_for_ever_is_stopped_early():
    sizes = []

    def sort(numbers):
        text = "x"
        while True:
            text += text
            sizes.append(len(text))

    assert "more than 256 MiB of memory" in text(check(sort))
    assert max(sizes) <= 2**29


def test_a_budget_follows_a_deep_visit():
    class Stuck(mt.ExprVisitor):
        def visit_var(self, var):
            while True:
                try:
                    while True:
                        pass
                except:  # noqa: E722
                    pass

    deep = x
    for _ in range(1_000):
        deep = -deep
    with pytest.raises(OutOfSteps):
        Budget(50_000).run(Stuck().visit, deep)


def test_random_cases_do_not_depend_on_the_constants_in_local_source(tmp_path, monkeypatch):
    def cases():
        seen = []
        Check("demo.fix", "f", lambda _, n: seen.append(n), [0], st.integers(), 300)(print)
        return seen

    before = cases()
    (tmp_path / "homework.py").write_text(f"NUMBERS = {list(range(70_001, 70_400))}")
    monkeypatch.syspath_prepend(tmp_path)
    __import__("homework")
    assert cases() == before


def test_a_none_that_came_with_the_input_is_not_blamed_on_a_return():
    def count(shape):
        return shape[0] * shape[1]

    def forgetful(shape):
        return sorted(shape[:1]).sort() + 1

    check_count = Check("demo.fix", "count", agrees_with(len), [((2, None),)])
    assert "`count` was given a `None` inside `shape`." in text(check_count(count))
    assert "`return`" not in text(check_count(count))
    assert "`return` missing" in text(check(forgetful))


def test_a_report_points_at_a_difference_that_it_had_to_cut():
    ramp = np.arange(1_000.0)
    with pytest.raises(Wrong) as caught:
        compare((1, ramp), (1, np.where(ramp == 500, -1, ramp)))
    assert "Actual at [1][500]:\n    -1 as" in repr(Report(False, "", caught.value.rows))
    lines = [f"line {number}" for number in range(200)]
    with pytest.raises(Wrong) as caught:
        compare("\n".join(lines), "\n".join(lines).replace("line 100", "odd"))
    assert "Actual, in line 101:\n    odd" in repr(Report(False, "", caught.value.rows))


def test_a_subclass_that_leaves_the_work_to_us_does_not_pass():
    def judge(kind, case):
        compare(x, kind().visit(x))

    class Empty(mt.ExprMutator):
        pass

    class Misspelt(mt.ExprMutator):
        def visit_vra(self, var):
            return var

    class HalfMisspelt(Misspelt):
        def visit_call(self, call):
            return call

    class Own(mt.ExprMutator):
        def visit_var(self, var):
            return var

    class Heir(Own):
        def visit_call(self, call):
            return next(self.visit_ops(each) for each in [call])

        def visit_ops(self, call):  # A helper, and no slip for `visit_op`.
            return call

    check_class = Check("demo.fix", "Mine", judge, kind=type[mt.ExprMutator])
    for wrong in Empty, Misspelt:
        assert "leaves all the work to `ExprMutator`" in text(check_class(wrong))
    for wrong in Misspelt, HalfMisspelt:
        assert "Did you mean visit_var?" in text(check_class(wrong))
    assert all(check_class(right).passed for right in (Own, Heir))


def test_our_own_code_does_not_pass():
    fold = mt.transform.FoldConstant
    anything = Check("demo.fix", "mine", lambda *_: None, kind=object)
    for ours in fold, fold(), fold().__call__, mt.parse, partial(mt.parse), {"a": mt.parse}:
        assert "the course's own code" in text(anything(ours))
    for own in lambda: 0, x, {"a": mt.parse, "b": lambda: 0}, mt.transform.Sequential([]):
        assert anything(own).passed


def test_only_the_part_that_earns_the_mark_must_be_the_learners():
    class Pair(Check):
        def code_in(self, candidate):
            return candidate[1]

    pair = Pair("demo.fix", "mine", lambda *_: None, kind=tuple)
    assert pair((mt.parse, lambda: 0)).passed
    assert "the course's own code" in text(pair((lambda: 0, mt.parse)))
    assert "leaves all the work" in text(pair((0, type("Idle", (mt.ExprMutator,), {}))))


def test_an_endless_loop_is_blamed_on_the_function_that_holds_it():
    def inner():
        while True:
            abs(1)

    def outer():
        inner()

    assert "Most of its steps were in `inner`." in str(try_out(outer, steps=1000))


def busy(steps):
    for _ in range(steps):
        x + x


def test_a_judges_own_steps_and_memory_are_not_charged_to_the_answer():
    def judge(candidate, _):
        busy(5_000)
        held = np.ones(300 * 2**20, "uint8")
        candidate()
        busy(5_000)
        return held

    heavy = Check("demo.heavy", "answer", judge, steps=1_000)
    assert heavy(lambda: busy(5)).passed
    assert "within 1,000 steps" in text(heavy(lambda: busy(5_000)))


def test_an_answers_steps_add_up_over_its_calls_and_methods():
    class Answer:
        def work(self):
            busy(10)

    def check_with(calls):
        judge = lambda answer, _: [answer().work() for _ in range(calls)]  # noqa: E731
        return Check("demo.heavy", "Answer", judge, kind=type[object], steps=5_000)(Answer)

    assert check_with(2).passed
    assert "within 5,000 steps" in text(check_with(2_000))


def test_a_judge_that_never_ends_is_stopped_and_named(monkeypatch):
    monkeypatch.setattr("minitvm.lessons.checker.charging.JUDGE_STEPS", 2_000)
    endless = Check("demo.heavy", "answer", lambda *_: busy(10**9))
    assert "The check's own work" in text(endless(lambda: None))


def test_an_error_is_placed_in_the_judge_or_in_the_answer():
    check = Check("demo.typo", "answer", lambda answer, _: {}[answer()])
    assert "of the check" in text(check(lambda: "key"))
    assert "of your code" in text(check(lambda: 1 / 0))
