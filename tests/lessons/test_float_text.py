import base64
import hashlib
import inspect
import re
import unicodedata

import numpy as np
import pytest

import minitvm as mt
from minitvm.lessons import float_text as lesson
from minitvm.text.scalars import scalar_text

PIN, FIX, TRANSFER = (f"float_text.{word}" for word in ("pin", "fix", "transfer"))
WORDS = ["inff", "-inff", "inff64", "nanf", "-nanf16", "inf", "info", "True", "None", "nullptr"]
FLOATS = [np.float32("inf"), np.float32(1234567), np.float64(1 / 3), np.float16(-0.0)]


def test_the_commit_lets_the_printed_clip_be_read():
    mod = mt.IRModule.from_expr(mt.clip(mt.var("x", shape=(4,)), 0, np.inf))
    assert "clip(%x, a_min=0f, a_max=inff)" in mod.astext()
    with pytest.raises(mt.ParseError, match="name inff"):
        lesson.parse(lesson.before, mod.astext())
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    for version in (lesson.upstream, lesson.after):
        assert mt.structural_equal(lesson.parse(version, mod.astext()), mod)


@pytest.mark.parametrize(
    ("value", "text"), [(np.float64("inf"), "inff64"), (np.float32("nan"), "nanf")]
)
def test_the_commit_still_refuses_its_own_words(value, text):
    assert lesson.upstream().write(value) == text
    with pytest.raises(mt.ParseError, match=f"name {text}"):
        lesson.parse(lesson.upstream, text)
    np.testing.assert_equal(mt.evaluate(lesson.parse(lesson.after, text)), value)


@pytest.mark.parametrize(("version", "back"), [(lesson.upstream, 1234570), (lesson.after, 1234567)])
def test_six_digits_change_a_value(version, back):
    assert mt.evaluate(lesson.parse(version, version().write(np.float32(1234567)))) == back


def test_after_agrees_with_the_compiler():
    from minitvm.text.parser import Parser

    assert [*map(lesson.after().classify, WORDS)] == [*map(Parser().classify, WORDS)]
    for value in [*FLOATS, np.float64("-inf"), np.float32("nan"), np.float64(5e-324)]:
        ours = mt.parse(mt.const(np.asarray(value)).astext())
        assert mt.structural_equal(lesson.parse(lesson.after, lesson.after().write(value)), ours)


def test_the_starter_is_before(starter):
    printed, before = starter(FIX)(), lesson.before()
    assert [*map(printed.classify, WORDS)] == [*map(before.classify, WORDS)]
    assert [*map(printed.write, FLOATS)] == [*map(before.write, FLOATS)]


@pytest.mark.parametrize(
    "edit",
    [
        ("-?(inf", "(inf"),
        ("(inf|nan)", "inf"),
        ("(16|32|64)?", ""),
        ("(16|32|64)?", "[0-9]*"),
        ("fullmatch", "match"),
        ("f(16|32|64)?", "(f|f16|f32|f64)?"),
        ("!r", ":.6g"),
        ("!r", ":.9g"),
        ("!r", ":.20f"),
        ("float(value)", "float(value) + 0"),
        ('"float16": "f16"', '"float16": "f"'),
        ('return "BOOL"', 'return "NAME"'),
        ('return f"{', 'f"{'),
    ],
)
def test_a_half_fix_fails(variant, edit):
    assert not lesson.check(variant(FIX, *edit)).passed


def test_the_commit_itself_fails():
    assert "nanf" in str(lesson.check(lesson.upstream))


@pytest.mark.parametrize("digits", ["float(value):.17g", "float(value):.30e"])
def test_any_digits_that_are_enough_pass(variant, digits):
    assert lesson.check(variant(FIX, "float(value)!r", digits)).passed


@pytest.mark.parametrize(
    ("floats", "complaint"),
    [
        ([np.float32(0.5)], "0 of 7"),
        ([np.float32("-inf"), np.float32("nan"), np.float32(1 / 3)], "4 of 7"),
        ([0.5], "`float16` or `float32` or `float64`"),
        (["inff"], "should be of type"),
    ],
)
def test_a_wrong_pin_fails(floats, complaint):
    assert complaint in str(lesson.check_pin(floats))


@pytest.mark.parametrize(
    "edit",
    [
        ('"[^A-Za-z0-9]"', '"[^A-Za-z0-9_]"'),
        ('"[^A-Za-z0-9]"', r'r"[\W_]"'),
        ('re.fullmatch("[A-Za-z][A-Za-z0-9]*", name)', "name.isalnum()"),
        ('re.fullmatch("[A-Za-z][A-Za-z0-9]*", name)', "name.isidentifier() and name.isascii()"),
        ('re.fullmatch("[A-Za-z][A-Za-z0-9]*", name)', "False"),
        ('startswith("v_")', 'startswith("v")'),
    ],
)
def test_a_lossy_spelling_of_names_fails(variant, edit):
    assert not lesson.check_transfer(variant(TRANSFER, *edit)).passed


def test_names_in_hexadecimal_pass():
    class Hex:
        def write(self, name):
            plain = name.isascii() and name.isalnum() and name[0].isalpha()
            return name if plain else f"hex_{name.encode().hex()}"

        def read(self, word):
            return bytes.fromhex(word[4:]).decode() if "_" in word else word

    assert lesson.check_transfer(Hex).passed


@pytest.mark.parametrize("stem", [lambda name: "", lambda name: re.sub("[^a-z]", "_", name)])
def test_keeping_the_names_in_a_table_fails(stem):
    names = {}

    class Table:
        def write(self, name):
            plain = re.fullmatch("[A-Za-z][A-Za-z0-9]*", name)
            word = name if plain else f"v{len(names)}_{stem(name)}"
            names[word] = name
            return word

        def read(self, word):
            return names[word]

    assert "nothing but the word" in str(lesson.check_transfer(Table))


def test_the_widget_shows_fewer_failures_with_each_version():
    view = lesson.investigate()
    failures = {lesson.before: set(), lesson.upstream: set(), lesson.after: set()}
    for at in view.positions():
        if "[bad]" in str(view.move(**at)):
            failures[at["version"]].add((at["dtype"], at["name"]))
    mended = failures[lesson.before] - failures[lesson.upstream]
    assert mended == {("float32", "infinity"), ("float32", "minus infinity")}
    assert failures[lesson.upstream]
    assert not failures[lesson.after]


def test_the_quiz_has_the_answer_that_a_run_gives():
    quiz, view = lesson.predict(), lesson.investigate()
    names = {"Minus infinity": "minus infinity", "0.1": "a tenth"}
    for at in quiz.positions():
        run = view.move(name=names.get(at["option"], at["option"]))
        assert ("[good]" in str(quiz.move(**at))) == ("[good]" in str(run))


def test_the_printed_diff_is_the_change(notebooks):
    [cell] = [c["source"] for c in notebooks["float_text"].cells if "```diff" in c["source"]]
    added = "\n".join(re.findall(r"^\+(.*)", cell, re.MULTILINE))
    assert added in inspect.getsource(lesson.upstream)
    assert added not in inspect.getsource(lesson.before)


@pytest.mark.parametrize(
    "edit",
    [
        ("!r", ":.{ {2: 4, 4: 9, 8: 17}[value.itemsize] }g"),
        ("!r", ":.{ {2: 5, 4: 8, 8: 17}[value.itemsize] }g"),
        ("float(value)!r", "repr(float(value)).rstrip('0')"),
        ("float(value)!r", "repr(float(value)).replace('.0', '')"),
        ('?", word)', '?", word, re.IGNORECASE)'),
        ("(inf|nan)", "(inf|nan)+"),
        ("-?(inf", "-*(inf"),
        ("-?(inf", "[-+]?(inf"),
        ("-?(inf", "[-_]?(inf"),
        ('?", word)', '?", word.strip("-"))'),
        ('?", word)', '?", word.replace("_", ""))'),
        ("(16|32|64)?", "0*(16|32|64)?"),
        ("(16|32|64)?", "(16|32|64|128)?"),
        ('word in ("None"', 'word.lstrip("-") in ("None"'),
        ("float(value)!r", "value!s"),
        ("f(16|32|64)?", "f+(16|32|64)?"),
        ("(16|32|64)?", "(16|32|64)*"),
        ('word in ("True"', 'word.title() in ("True"'),
    ],
)
def test_a_fix_that_is_nearly_right_fails_on_a_fixed_case(variant, edit):
    assert "Input:" in str(lesson.check(variant(FIX, *edit)))


def test_a_subclass_of_the_complete_fix_must_do_something():
    class Empty(lesson.after):
        pass

    assert "leaves all the work" in lesson.check(Empty).headline


def coded(encode, decode, prefix="v_"):
    """Make an answer that writes a prefix, and then any name that is not plain in some code."""

    class NameText:
        def write(self, name):
            return name if re.fullmatch("[A-Za-z][A-Za-z0-9]*", name) else prefix + encode(name)

        def read(self, word):
            return decode(word[len(prefix) :]) if word.startswith(prefix) else word

    return NameText


def hex_digits(width):
    return (
        lambda name: "".join(f"{ord(each):0{width}x}" for each in name),
        lambda code: "".join(chr(int(each, 16)) for each in re.findall("." * width, code)),
    )


def test_four_hex_digits_fail_on_an_emoji():
    assert "Input:\n    '😀'" in str(lesson.check_transfer(coded(*hex_digits(4))))


ENCODE, DECODE = hex_digits(6)


@pytest.mark.parametrize(
    "version",
    [
        coded(*hex_digits(5)),
        coded(ENCODE, DECODE, prefix="Encoded"),
        coded(lambda name: ENCODE(name[:80]), DECODE),
        coded(lambda name: ENCODE(name[:256]), DECODE),
        coded(lambda name: ENCODE(name.replace("\r\n", "\n")), DECODE),
        coded(ENCODE, lambda code: DECODE(code).encode().decode("utf-8-sig")),
        coded(lambda name: ENCODE(name.lower()), DECODE),
        coded(lambda name: ENCODE(name.strip(" ")), DECODE),
        coded(lambda name: ENCODE(unicodedata.normalize("NFC", name)), DECODE),
        coded(ENCODE, lambda code: DECODE(code).rstrip("\0")),
    ],
)
def test_a_code_that_loses_rare_names_fails_on_a_fixed_case(version):
    assert "Input:" in str(lesson.check_transfer(version))


def test_a_table_with_long_keys_fails():
    names = {}

    def encode(name):
        key = hashlib.sha512(name.encode()).hexdigest()
        names[key] = name
        return key

    assert "nothing but the word" in str(lesson.check_transfer(coded(encode, names.get)))


@pytest.mark.parametrize(
    "version",
    [
        coded(ENCODE, DECODE, prefix="Z__"),
        coded(
            lambda name: base64.b32encode(name.encode()).decode().replace("=", "_"),
            lambda code: base64.b32decode(code.replace("_", "=")).decode(),
        ),
    ],
)
def test_any_code_that_loses_nothing_passes(version):
    assert lesson.check_transfer(version).passed


def test_a_string_that_doubles_for_ever_is_stopped_early():
    lengths = []

    class Doubling:
        def write(self, name):
            while len(name) < 2**31:  # The bound spares the machine if the check does not.
                name += name
                lengths.append(len(name))

    assert "MiB of memory" in lesson.check_transfer(Doubling).headline
    assert lengths[-1] <= 2**29


def test_the_notebook_tells_of_the_stop_button(notebooks):
    assert any("Kernel > Interrupt" in cell["source"] for cell in notebooks["float_text"].cells)


def test_the_source_quiz_ticks_the_float_that_is_stored_as_bytes():
    quiz = lesson.read_source()
    floats = [np.float32("-inf"), np.float64("inf"), np.float64(-0.0)]
    texts = [scalar_text(np.array(value)) for value in floats]
    assert texts == ["-inff", None, "-0f64"]
    for at, value, text in zip(quiz.positions(), floats, texts, strict=True):
        reply, printed = str(quiz.move(**at)), mt.Constant(np.array(value)).astext()
        assert ("[good]" in reply) == (text is None) == ("#[metadata]" in printed)


def test_the_pin_takes_any_float():
    bits = np.random.default_rng(0).bytes(8 * 50)
    for dtype in "float16", "float32", "float64":
        odd = np.array([-np.nan, -np.inf, np.finfo(dtype).smallest_subnormal], dtype)
        for floats in np.frombuffer(bits, dtype)[:50], odd:
            assert "You catch" in lesson.check_pin(list(floats)).headline
