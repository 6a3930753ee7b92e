import inspect
import re

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.lessons import halve_a_negative as lesson

PIN, FIX, TRANSFER = (f"halve_a_negative.{word}" for word in ("pin", "fix", "transfer"))


def divided(version, numbers, divisor, dtype):
    program = mt.var("x", shape=(len(numbers),), dtype=dtype) / mt.const(divisor, dtype)
    return lesson.compile(program, version).run(numbers).tolist()


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        (([7, -7, -8, -1], 2, "int32"), [3, -4, -4, -1], [3, -3, -4, 0]),
        (([200], 2, "uint8"), [228], [100]),
        (([7, -7, -8, -1], 3, "int32"), [2, -2, -2, 0], [2, -2, -2, 0]),
        (([200], 3, "uint8"), [66], [66]),
    ],
)
def test_what_tvm_gave(case, old, new):
    assert divided(lesson.before, *case) == old
    assert divided(lesson.after, *case) == new


def test_only_the_fixed_version_passes(starter):
    assert lesson.check(lesson.after).passed
    assert not lesson.check(lesson.before).passed
    assert repr(lesson.check(starter(FIX))) == repr(lesson.check(lesson.before))


def test_no_check_makes_machine_code(monkeypatch, solution):
    pin, fix, transfer = map(solution, [PIN, FIX, TRANSFER])  # The notebook itself makes some.
    monkeypatch.delattr(loops.MachineCode, "__init__")
    assert lesson.check(fix).passed and lesson.check_pin(pin).passed
    assert lesson.check_transfer(transfer).passed


def test_each_triple_of_the_solution_is_needed(solution):
    triples = solution(PIN)
    for triple in triples:
        assert not lesson.check_pin([x for x in triples if x != triple]).passed


def test_a_pin_may_use_wide_dtypes():
    triples = [("uint64", 2**63, 4), ("int32", -(2**31), 2), ("int64", -7, 8)]
    assert lesson.check_pin(triples).passed


@pytest.mark.parametrize(
    ("triple", "reply"),
    [
        ((-7, 2), "Expected an integer dtype and two integers"),
        (("float32", 7, 2), "Expected an integer dtype and two integers"),
        (("int8", 7.5, 2), "Expected an integer dtype and two integers"),
        (("int8", 200, 2), "200 is not a value of the dtype int8"),
        (("uint8", 7, -2), "-2 is not a value of the dtype uint8"),
        (("int8", 7, 0), "division by zero"),
    ],
)
def test_a_bad_triple_is_explained(triple, reply):
    assert reply in str(lesson.check_pin([triple]))


def divider(answer, shortcut):
    source = f"""
    class Divider(lesson.Lowering):
        def divide(self, a, b):
            n = lesson.power_of_two(b)
            return a / b if n is None else {shortcut}
    """
    return answer(FIX, source)


@pytest.mark.parametrize(
    "shortcut",
    [
        "a >> n",
        "a // b",
        "(a + (2**n - 1)) >> n",
        "loops.where(a < 0, a + 2**n, a) >> n",
        "loops.where(a < 0, a + 1, a) >> n if n else a",
        "loops.where(a < 0, -(-a >> n), a >> n)",
        "lesson.signed_shift(loops.where(a < 0, a + (2**n - 1), a), n)",
        "loops.cast(loops.cast(a, 'float64') / 2**n, a.dtype)",
        "loops.cast(loops.cast(a, 'int64') / 2**n, a.dtype)",
        "a >> n if a.dtype == 'int16' else a / b",
    ],
)
def test_half_fixes_fail(answer, shortcut):
    assert "the result should be" in lesson.check(divider(answer, shortcut)).headline


@pytest.mark.parametrize(
    ("formula", "reply"),
    [
        ("a * (1 / b) if a.dtype == 'float32' else a / b", "should be 1.6666666, but is 1.6666667"),
        ("a * (1 / b) if a.dtype == 'float64' else a / b", "float64, divided by 3"),
        ("a / b if hasattr(b, 'value') else a / abs(b)", "D[0], which is -1"),
        ("a // b if a.dtype == 'int64' and not hasattr(b, 'value') else a / b", "int64"),
        ("(a + 0) / b", "should be -0.0"),
    ],
)
def test_a_fix_must_hold_for_every_dtype_and_divisor(variant, formula, reply):
    report = lesson.check(variant(FIX, "a / b", formula))
    assert not report.passed and reply in str(report)


def test_a_float_may_be_multiplied_by_an_exact_reciprocal(variant):
    exact = "a * (1 / b) if a.dtype[0] == 'f' and getattr(b, 'value', 0) in (2, 0.5) else a / b"
    assert lesson.check(variant(FIX, "a / b", exact)).passed


def test_the_repairs_of_the_pin_fail_as_fixes():
    assert not any(lesson.check(version).passed for version in lesson.check_pin.faulty.values())


@pytest.mark.parametrize(
    "shortcut",
    [
        "loops.where(a < 0, a + (2**n - 1), a) >> n",
        "a >> n if a.dtype.startswith('u') else a / b",
        "(a >> n) + loops.cast((a < 0) & (a & (2**n - 1) != 0), a.dtype)",
    ],
)
def test_a_fix_may_keep_the_shift(answer, shortcut):
    assert lesson.check(divider(answer, shortcut)).passed


@pytest.mark.parametrize(
    "formula",
    [
        "loops.where(a < 0, a - half, a + half) / 2**n",
        "(a >> n) + ((a >> n - 1) & 1)",
        "loops.where(a < 0, -((half - a) >> n), (a + half) >> n)",
        "loops.cast((loops.cast(a, 'int64') + loops.where(a < 0, half - 1, half)) >> n, a.dtype)",
        "loops.cast(loops.cast(a, 'float64') / 2**n + loops.where(a < 0, -0.5, 0.5), a.dtype)",
        "loops.where(goes_up, down + 1, down) if n < 6 or a.dtype[-1] == '8' else (a + half) >> n",
        "loops.cast(a, 'int64') >> n",
        "None",
    ],
)
def test_wrong_roundings_fail(variant, formula):
    wrong = variant(TRANSFER, "loops.if_then_else(goes_up, down + 1, down)", formula)
    assert not lesson.check_transfer(wrong).passed


def test_a_rounding_that_divides_passes(answer):
    source = """
    def nearest(a, n):
        whole = a / 2**n
        return whole + (a - whole * 2**n) / 2 ** (n - 1)
    """
    assert lesson.check_transfer(answer(TRANSFER, source)).passed


def test_the_old_quotient_is_wrong_just_where_the_lesson_says():
    view = lesson.investigate()
    for at in view.positions():
        number, divisor = at["number"], at["divisor"]
        wrong = divisor != 3 and (number > 127 or (number < 0 and number % divisor != 0))
        shown = repr(view.move(**at))
        assert ("[bad]" in shown) == wrong
        assert f"| {int(number / divisor)} [good]\n·" in shown


def test_llvm_divides_only_a_float_by_what_is_no_power_of_two():
    view = lesson.instructions()
    for at in view.positions():
        panel = view.move(**at)
        divides = at["dtype"] == "float32" and at["divisor"] in (3, 7)
        assert ("uses a divide" in repr(panel)) == divides
        notes = [mark.note for _, mark in panel.panels[1].shown.lines]
        assert all(notes) and notes[-1] == "return"
        assert ("multiply" in notes) == ((at["dtype"] == "float32") != (at["divisor"] in (3, 7)))


def test_the_quizzes_agree_with_runs(right_options):
    assert right_options(lesson.predict()) == ["More than 200"]
    assert divided(lesson.before, [200], 2, "uint8")[0] > 200

    def result(operation, dtype):
        a = loops.placeholder((2,), dtype)
        b = loops.compute((1,), lambda i: operation(a[0], a[1]))
        code = loops.build(loops.lower(loops.Schedule(b), [a]))
        return code(np.array([254, 2], "uint8").view(dtype)).tobytes()

    options = {
        "Multiplication": lambda a, b: a * b,
        "Division": lambda a, b: a / b,
        "A shift to the right": lambda a, _: a >> 2,
    }
    alike = [name for name, f in options.items() if result(f, "int8") == result(f, "uint8")]
    assert right_options(lesson.read_source()) == alike


def test_the_printed_diff_is_true(notebooks):
    [cell] = [c["source"] for c in notebooks["halve_a_negative"].cells if "```diff" in c["source"]]
    for version, sign in (lesson.before, "-"), (lesson.after, "+"):
        lines = [x for x in inspect.getsource(version.divide).splitlines() if '"""' not in x]
        assert re.findall(f"(?m)^[ {sign}](    .*)", cell) == lines
