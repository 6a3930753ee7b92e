"""Check a published model, SmolLM2-135M-Instruct, against PyTorch's results. It downloads 270 MB.

It needs `pip install -e ".[llm]"`. `.ci/run` runs it, and the tests do not.
"""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from minitvm import llm

# Recorded from PyTorch 2.13 and transformers 5.27, in float32, at the model's revision 12fd25f:
# the answer to the README's question, and the score with which each of its tokens was chosen.
ANSWER = [
    49, 25316, 314, 253, 3197, 1763, 338, 18419, 1205, 29, 14934, 2909, 618, 3746, 29, 38138, 6388,
    28, 3910, 9994, 288, 2965, 284, 13504, 2909, 8106, 30, 2,
]  # fmt: skip
SCORES = [
    35.4595, 27.5873, 24.8437, 31.4884, 24.2987, 22.0953, 30.1908, 25.8103, 22.7755, 29.9062,
    23.5782, 26.4847, 32.6719, 23.8431, 29.3468, 24.7186, 21.1405, 30.5281, 26.1304, 24.3956,
    33.2804, 27.1362, 27.7060, 23.6048, 24.5540, 28.2099, 31.9631, 25.9094,
]  # fmt: skip


def log_odds(scores: np.ndarray) -> np.ndarray:
    return scores - np.logaddexp.reduce(scores.astype("float64"), axis=1, keepdims=True)


def main() -> None:
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    [(code, shown)] = re.findall(
        r"(?s)```python\n(from minitvm import llm.*?)```\s+> (.*?)\n", readme
    )
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names := {})
    np.testing.assert_equal(printed.getvalue().strip(), shown)

    model, prompt = names["model"], names["prompt"]
    np.testing.assert_equal(list(model.generate(prompt, 60)), ANSWER)
    scores = model.logits(prompt + ANSWER)
    np.testing.assert_allclose(scores[len(prompt) - 1 : -1].max(axis=1), SCORES, atol=2e-3)
    print(f"SmolLM2, float32: PyTorch's tokens and scores. {shown}")

    rounded = llm.load("HuggingFaceTB/SmolLM2-135M-Instruct", weights="int8", threads=2)
    exact, rough = log_odds(scores), log_odds(rounded.logits(prompt + ANSWER))
    divergence = (np.exp(exact) * (exact - rough)).sum(axis=1).mean()
    print(f"SmolLM2, int8: a mean KL divergence of {divergence:.4f}")
    np.testing.assert_array_less(divergence, 0.02)


if __name__ == "__main__":
    main()
