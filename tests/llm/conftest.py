import numpy as np
import pytest

from minitvm import llm


@pytest.fixture(scope="session")
def tiny():
    return llm.load()


def by_the_book(settings, weights, tokens):
    """Score a whole text in float64, head by head, with no cache and none of our code."""
    w = {name.removeprefix("model."): x.astype("float64") for name, x in weights.items()}
    heads, count = settings["num_attention_heads"], len(tokens)
    size = settings.get("head_dim", settings["hidden_size"] // heads)
    frequencies = settings.get("rope_theta", 1e4) ** -np.linspace(0, 1, size // 2, endpoint=False)
    turns = np.exp(1j * np.arange(count)[:, None] * frequencies)

    def norm(x, name):
        mean_square = (x**2).mean(1, keepdims=True) + settings.get("rms_norm_eps", 1e-6)
        return x / np.sqrt(mean_square) * w[f"{name}.weight"]

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def turned(x):
        return (x[:, : size // 2] + 1j * x[:, size // 2 :]) * turns

    x = w["embed_tokens.weight"][tokens]
    for layer in [f"layers.{n}" for n in range(settings["num_hidden_layers"])]:
        h, mixed = norm(x, f"{layer}.input_layernorm"), []
        q, k, v = (linear(h, f"{layer}.self_attn.{c}_proj").reshape(count, -1, size) for c in "qkv")
        for head in range(heads):
            group = head * k.shape[1] // heads
            fit = (turned(q[:, head]) @ turned(k[:, group]).conj().T).real / size**0.5
            odds = np.tril(np.exp(fit))
            mixed.append(odds / odds.sum(1, keepdims=True) @ v[:, group])
        x = x + linear(np.hstack(mixed), f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = linear(h, f"{layer}.mlp.gate_proj"), linear(h, f"{layer}.mlp.up_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x, "norm"), "lm_head" if "lm_head.weight" in w else "embed_tokens")


@pytest.fixture
def reference():
    return by_the_book
