"""The model that ships in the package, and with it what every model does."""

import json
import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import minitvm as mt
from minitvm import llm

FOLDER = Path(llm.__file__).parent
TEXT = "A compiler reads a program, checks it, and writes another that means the same. " * 3


def log_odds(scores):
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


@pytest.fixture
def scores(reference):
    settings = json.loads((FOLDER / "tiny.json").read_bytes())
    with np.load(FOLDER / "tiny.npz") as file:
        weights = dict(file)
    return lambda tokens: reference(settings, weights, tokens)


@pytest.mark.parametrize("length", [1, 2, 64, 65, 130])
def test_the_scores_are_those_of_the_plain_formulas(tiny, scores, length):
    tokens = tiny.encode(TEXT[:length])
    np.testing.assert_allclose(tiny.logits(tokens), scores(tokens), atol=2e-4)


def test_with_a_cache_each_token_is_the_likeliest_without_one(tiny, scores, monkeypatch):
    monkeypatch.setattr(tiny.config, "end_tokens", [])
    prompt = tiny.encode(TEXT[:60])
    new = list(tiny.generate(prompt))
    rows = scores(prompt + new)[len(prompt) - 1 : -1]
    assert len(prompt + new) == 256
    assert all(row[token] > row.max() - 1e-3 for row, token in zip(rows, new, strict=True))


def test_int8_stays_close(scores):
    model, tokens = llm.load(weights="int8", threads=2), list(TEXT.encode())[:128]
    exact, rough = log_odds(scores(tokens)), log_odds(model.logits(tokens))
    assert 0 < (np.exp(exact) * (exact - rough)).sum(1).mean() < 0.002
    assert sum(x.nbytes for x in model.weights.values()) < 1.1 * 418_656


def test_each_call_starts_afresh_though_others_are_under_way_or_were_interrupted(tiny):
    prompts = tiny.encode("A kernel"), tiny.encode("The pass")
    expected = [list(tiny.generate(prompt, 12)) for prompt in prompts]
    next(dropped := tiny.generate(tiny.encode(TEXT[:70])))
    with pytest.raises(KeyboardInterrupt):
        dropped.throw(KeyboardInterrupt)
    in_turns = zip(*[tiny.generate(prompt, 12) for prompt in prompts], strict=True)
    assert list(in_turns) == list(zip(*expected, strict=True))


def test_it_streams_and_a_token_s_work_follows_the_text_so_far(tiny, monkeypatch):
    seen, run = [], type(tiny.executable).run
    monkeypatch.setattr(
        type(tiny.executable), "run", lambda exe, *a: seen.append(a[3].shape[1]) or run(exe, *a)
    )
    monkeypatch.setattr(tiny.config, "end_tokens", [])
    list(islice(tiny.generate(tiny.encode(TEXT[:63])), 3))
    assert seen == [64, 64, 128]


def test_the_end_token_is_the_last(tiny):
    new = list(tiny.generate(tiny.encode("The tests run every example here."), 200, 1, seed=0))
    assert new.index(ord("\n")) == len(new) - 1
    assert list(tiny.generate([65], 0)) == []


def test_a_temperature_draws_by_the_odds_and_a_seed_repeats(tiny):
    prompt = tiny.encode("t")
    draws = [next(tiny.generate(prompt, 1, temperature=2, seed=seed)) for seed in range(1500)]
    odds = np.exp(log_odds(tiny.logits(prompt)[-1] / 2))
    assert abs(np.bincount(draws, minlength=256) / 1500 - odds).max() < 0.03
    texts = [list(tiny.generate(prompt, 30, temperature=1, seed=seed)) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_it_spells_the_course_s_words_and_is_small(tiny):
    notebooks = Path(__file__).parents[2].glob("notebooks/*.ipynb")
    known = {x for path in notebooks for x in re.findall("[a-z]+", path.read_text("utf-8").lower())}
    starts = ["A kernel ", "The compiler ", "Fusion ", "Each ", "This lesson ", "If the "]
    text = " ".join(
        tiny.decode(tiny.generate(tiny.encode(x), 80)).rsplit(" ", 1)[0] for x in starts
    )
    words = re.findall("[a-z]+", text.lower())
    assert len(set(words)) > 20 and sum(x in known for x in words) > 0.95 * len(words)
    assert sum(path.stat().st_size for path in FOLDER.glob("tiny.*")) < 10**6


def test_any_text_goes_there_and_back(tiny):
    assert tiny.decode(tiny.encode("3 × 3 ✓\n")) == "3 × 3 ✓\n"
    assert tiny.decode(np.array(tiny.encode("a✓")[:-1])) == "a\ufffd"


def test_a_learner_can_interpret_print_and_profile_it(tiny):
    inputs = tiny.inputs(tokens := tiny.encode("A loop"))
    assert mt.structural_equal(mt.parse(tiny.module.astext()), tiny.module)
    scores, *_ = mt.evaluate(tiny.module, inputs={**inputs, **tiny.weights})
    np.testing.assert_allclose(scores, tiny.logits(tokens)[-1:], atol=1e-4)
    assert len(tiny.executable.profile(inputs=inputs).kernels) == len(tiny.executable.kernels)
    assert tiny.executable.fallbacks == {}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.generate([]), "prompt is empty"),
        (lambda m: m.logits(m.encode("")), "prompt is empty"),
        (lambda m: m.logits([1, 256]), "range 0 to 255 as the token at 1, found 256"),
        (lambda m: m.generate([-1]), "at 0, found -1"),
        (lambda m: m.decode([1.5]), "an int .* found 1.5"),
        (lambda m: m.generate("Hello"), "as encode returns"),
        (lambda m: m.logits([1] * 257), "257 tokens, but the window holds only 256"),
        (
            lambda m: m.generate([1] * 250, 7),
            "0 to 6 as the count, to fit the window, found 7",
        ),
        (lambda m: m.generate([1], temperature=-1), "as the temperature"),
        (lambda m: m.generate([1], seed="a"), "as the seed"),
        (lambda m: m.encode([1, 2]), "Expected text"),
        (lambda m: m.encode("Hello", chat=True), "no chat template"),
        (lambda m: m.inputs([1] * 65), "at most 64"),
        (lambda _: llm.load(weights="int4"), '"float32" or "int8"'),
        (lambda _: llm.load(threads=0), "from 1 to 256 threads"),
    ],
)
def test_mistakes_are_refused_at_once(tiny, call, message):
    with pytest.raises(mt.Error, match=message):
        call(tiny)


def test_it_needs_no_extra_and_says_nothing_and_another_model_names_the_extra():
    code = """
import sys
sys.modules |= dict.fromkeys(["safetensors", "tokenizers", "huggingface_hub", "ml_dtypes"])
import minitvm as mt
next(mt.llm.load().generate([65]))
try:
    mt.llm.load("some/model")
except mt.Error as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert 'pip install ".[llm]"' in done.stdout and done.stderr == ""
