"""Lesson 15: the parser cannot read the printer (Apache TVM, commit 0d303b46ca)."""

import re
from functools import cache
from itertools import product
from random import Random
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.lessons.checker import Check, Pin, Wrong, compare, require
from minitvm.lessons.questions import ask
from minitvm.text.parser import Parser

SUFFIXES = {"float16": "f16", "float32": "f", "float64": "f64"}


class Before:
    """How TVM wrote a float before the commit, and what it took a word for."""

    def write(self, value: np.floating[Any]) -> str:
        """Write a float as the printer does."""
        return f"{float(value):.6g}{SUFFIXES[value.dtype.name]}"

    def classify(self, word: str) -> str:
        """Return the type of token that a word is."""
        if word in ("True", "False"):
            return "BOOL"
        return "NONE" if word in ("None", "nullptr") else "NAME"


class Upstream(Before):
    """The same after the commit, which mends only a part of the round trip."""

    def classify(self, word: str) -> str:
        """Know two more words."""
        if word in ("inff", "-inff"):
            return "NUMBER"
        return super().classify(word)


class After(Before):
    """The complete fix."""

    def write(self, value: np.floating[Any]) -> str:
        """Write as many digits as tell this value from every other."""
        return f"{float(value)!r}{SUFFIXES[value.dtype.name]}"

    def classify(self, word: str) -> str:
        """Know every float that is spelt as a word."""
        if re.fullmatch(r"-?(inf|nan)f(16|32|64)?", word):
            return "NUMBER"
        return super().classify(word)


before, upstream, after = Before, Upstream, After


class _Reader(Parser):
    """The compiler's parser, with the `classify` of `version`."""

    version: Before

    def classify(self, word: str) -> str:
        return self.version.classify(word)


_one_reader = cache(_Reader)  # Making a parser builds its tables, so every version shares one.


def _reader(version: type[Before]) -> Parser:
    reader = _one_reader()
    reader.version = version()
    return reader


def parse(version: type[Before], text: str) -> mt.IRModule:
    """Read a program with the compiler's parser, and a version's `classify`."""
    return _reader(version).parse(text)


def tokens(version: type[Before], text: str) -> views.Panel:
    """Show the tokens of some text, each above its type."""
    *found, _end = _reader(version).tokens(text)
    return views.table([[t.text for t in found], [t.type for t in found]], index=["Text", "Type"])


def _round_trip(version: type[Before], value: np.floating[Any]) -> tuple[str, bool]:
    """Print a float and parse the text. Say what comes back, and whether it is the same."""
    try:
        node = parse(version, version().write(value))["main"].body
    except mt.ParseError as error:
        return f"ParseError: {error.message.splitlines()[0]}", False
    if not isinstance(node, mt.Constant):
        return str(node), False
    return _exact_text(node.data), _exact_text(node.data) == _exact_text(value)


def _exact_text(value: Any) -> str:
    """Write a number so that only NaNs look alike. Unlike `==`, this tells 0.0 from -0.0."""
    return f"{value.dtype} {value.tolist()!r}"


predict = ask(
    "Before the commit, only one of these `float32` values can be printed and then read back "
    "unchanged. Which one?",
    {
        "Minus infinity": "It is printed as `-inff`, and the parser refuses that just as it "
        "refused `inff`.",
        "NaN": "NaN, or 'not a number', is printed as `nanf`. The parser takes that for a name.",
        "1234567": "The parser reads it without complaint, but gets a different number. You can "
        "see which with the slider below.",
        "0.1": "Yes. No float is exactly 0.1, but the text `0.1f` leads back to the very float "
        "that was printed.",
    },
)


@cache
def _edge_values(dtype: str) -> dict[str, Any]:
    limits = np.finfo(dtype)
    values = {"infinity": np.inf, "minus infinity": -np.inf, "NaN": np.nan, "minus zero": -0.0}
    values |= {"a tenth": 0.1, "a third": 1 / 3, "just above 1": 1 + float(limits.eps)}
    values |= {"smallest": float(limits.smallest_subnormal), "largest": float(limits.max)}
    if dtype != "float16":
        values["1234567"] = 1234567
    return {name: np.dtype(dtype).type(value) for name, value in values.items()}


def _draw(version: type[Before], dtype: str, name: str) -> views.Panel:
    value = _edge_values(dtype)[name]
    text, (back, same) = version().write(value), _round_trip(version, value)
    steps = views.table(
        [[_exact_text(value)], [text], [back]],
        {(2, 0): "good" if same else "bad"},
        index=["Goes in", "Is printed as", "Comes back"],
    )
    verdict = "The same value comes back." if same else "Another value comes back, with no error."
    if back.startswith("ParseError"):
        verdict = f"`{text}` is taken for a NAME, and a name cannot stand where a value should."
    line = f"add(%x, {text})"
    return views.column(
        views.text(verdict, "good" if same else "bad"),
        steps,
        views.column(tokens(version, line), title=f"The tokens of {line}"),
    )


def investigate() -> views.View:
    """Follow a float through the printer, the tokens and the parser."""
    versions = {"Before the commit": before, "After the commit": upstream, "Complete fix": after}
    return views.explore(
        _draw,
        version=views.choice("Version", versions),
        dtype=views.choice("Dtype", list(SUFFIXES), "float32"),
        name=views.slider("Value", lambda dtype, **_: list(_edge_values(dtype))),
    )


read_source = ask(
    "For which of these floats do the lines return `None`?",
    {
        "Minus infinity, as a `float32`": "`np.isinf` is true for it, but its dtype is `float32`. "
        "So it is written as `-inff`, which TVM has read since this lesson's commit.",
        "Infinity, as a `float64`": "Yes. Its text would be `inff64`, which TVM 0.19 refuses. So "
        "it is stored as bytes after the code.",
        "Minus zero, as a `float64`": "It is tiny, but `0 < abs(...)` is false for a zero. So it "
        "is not `denormal`, and is written as `-0f64`.",
    },
)


def _judge(version: type[Before], case: Any) -> None:
    """Judge the round trip of a float, or the type of a word."""
    if isinstance(case, str):
        return compare(
            after().classify(case), version().classify(case), "This word gets the wrong type."
        )
    text = version().write(case)
    require(isinstance(text, str), "`write` must return a string.", your_result=text)
    back, same = _round_trip(version, case)
    if not same:
        raise Wrong("This float does not come back.", {"Printed as": text, "Comes back": back})


def _half_fix(unknown: str = "", digits: int = 17, loses_minus_zero: bool = False) -> type[Before]:
    """Spoil the complete fix: in the words that hold `unknown`, in its digits, or at -0.0."""

    class HalfFix(After):
        def write(self, value: np.floating[Any]) -> str:
            number = 0.0 if loses_minus_zero and value == 0 else float(value)
            return f"{number:.{digits}g}{SUFFIXES[value.dtype.name]}"

        def classify(self, word: str) -> str:
            return "NAME" if unknown and unknown in word else super().classify(word)

    return HalfFix


def _show(case: Any) -> str:
    return repr(case) if isinstance(case, str) else _exact_text(case)


_FAULTY = {
    "the original": before,
    "the commit's own fix": upstream,
    "cannot read a word that starts with a minus sign": _half_fix(unknown="-"),
    "reads infinity, but not the other float that is a word": _half_fix(unknown="nan"),
    "cannot read a word for a float of 64 bits": _half_fix(unknown="f64"),
    "prints too few digits for a float of 64 bits": _half_fix(digits=9),
    "confuses two floats that `==` finds equal": _half_fix(loses_minus_zero=True),
}
_Float = np.float16 | np.float32 | np.float64
check_pin = Pin("float_text.pin", "floats", _judge, after, _FAULTY, kind=list[_Float], show=_show)

_FLOATS = [
    value for dtype in ("float32", "float64", "float16") for value in _edge_values(dtype).values()
]
_FLOATS += [-value for value in _FLOATS]
# The first two need every digit that their dtypes can need. The others end in zeros that matter.
_FLOATS += [np.float16(1000.5), np.float32(1000.00006), *map(np.float32, [100, 1e20, 1e-10])]
_FLOATS += map(np.float64, [100, 1e20, 1e-10])
# This one's shortest digits are read as a float64 first, and then round to its neighbour.
_FLOATS += [np.uint32(0x15AE43FD).view(np.float32)]
_ENDINGS = ["f", "f16", "f32", "f64", "", "o", "f8", "fast", "ff", "f6", "f1632", "32", "i32"]
_WORDS = ["".join(parts) for parts in product(["", "-", "is_"], ["inf", "nan"], _ENDINGS)]
_WORDS += ["True", "False", "None", "nullptr", "leaf", "f64", "f", "-f", "true", "none", "-True"]
_WORDS += ["false", "-False", "-nullptr", "null", "Nullptr", "inff128", "inff46", "inff\uff116"]
_WORDS += ["Inff", "NaNf", "infinityf", "infnanf", "inff.x", "x.inff", "Nonesuch"]
_WORDS += [  # Each has one character doubled, dropped, changed or put in.
    word[:i] + new + word[j:]
    for word in ["-inff", "nanf16", "None"]
    for i in range(len(word) + 1)
    for j in (i, i + 1)
    for new in [word[i : i + 1], "", *"-+_.0F"]
]
_PIECES = ["-", "+", "inf", "nan", "f", "16", "32", "64", "0", "_", ".", "e", "True", "nullptr"]
_ANY_CASE = st.one_of(
    *[st.floats(width=n).map(np.dtype(f"float{n}").type) for n in (32, 64, 16)],
    st.lists(st.sampled_from(_PIECES), min_size=1, max_size=5).map("".join),
)
check = Check(
    "float_text.fix",
    "FloatText",
    _judge,
    [*_FLOATS, *dict.fromkeys(_WORDS)],
    _ANY_CASE,
    examples=200,
    kind=type[object],
    show=_show,
)


# Each of these characters carries 14 bits, and one of a word fewer than 6. So a word that holds
# this name is over twice as long, and a shorter one can only be a key to some table.
_INCOMPRESSIBLE = "".join(map(chr, Random(0).choices(range(0x4E00, 0x4E00 + 2**14), k=70)))


def _word_for(version: type[Any], name: str) -> str:
    """Judge the round trip of one name, and return its word."""
    word = version().write(name)
    require(isinstance(word, str), "`write` must return a string.", your_result=word)
    if plain := re.fullmatch("[A-Za-z][A-Za-z0-9]*", name):
        compare(name, word, "A plain name must be written as it is.")
    message = "Your word is not an ASCII letter and then ASCII letters, digits or underscores."
    require(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", word), message, name=name, your_word=word)
    [param] = mt.parse(mt.var(word, shape=()).astext())["main"].params
    usable = plain or param.name_hint == word  # For a plain name, the learner has no choice.
    require(usable, "The printer reserves this word.", name=name, your_word=word)
    back = version().read(word)
    require(back == name, "A name does not come back.", name=name, your_word=word, comes_back=back)
    message = "Your word is too short to hold this name. `read` may use nothing but the word."
    require(name != _INCOMPRESSIBLE or len(word) > 2 * len(name), message, your_word=word)
    return str(word)


def _judge_names(version: type[Any], name: str) -> None:
    """Whatever the code is, a name may look like it. So try the word as a name, too."""
    word = _word_for(version, name)
    if name != _INCOMPRESSIBLE:
        _word_for(version, word)
        _word_for(version, f"{word}/")


_NAMES = ["x", "conv1", "conv/w", "conv_w", "conv:w", "a__b", "0", "v0", "v_", "_x", "", "é", "x\n"]
_NAMES += ["Conv1", "Conv/W", "conv_2f_w", "v_30", "a//b", " x ", "层1", "x²", "x٣", "e\u0301"]
_NAMES += ["😀", "a\U0010ffff0", "\0", "block1/" * 12, _INCOMPRESSIBLE]
_NAMES += ["let", "fn", "free_var", "X", "v", "1x", "x_", "_", "__", "\nx", "a\r\nb", "a\\n", "%41"]
_NAMES += ["ß", "İ", "\u212a", "\x80", "ÿ", "\ufeffx", "\uffff", "a" * 300, "a/" * 300]
_NAMES += [f"a{chr(code)}1" for code in range(128) if not chr(code).isalnum()]
check_transfer = Check(
    "float_text.transfer",
    "NameText",
    _judge_names,
    _NAMES,
    st.text("avxZ_012f/:. é😀", max_size=8) | st.text(max_size=20),
    kind=type[object],
    show=repr,
)
