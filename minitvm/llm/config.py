"""A model's settings, from the `config.json` that `transformers` writes."""

from typing import Any

import numpy as np

from minitvm.arrays import Array
from minitvm.errors import Error

_IMPLEMENTED: dict[str, list[Any]] = {
    "model_type": ["llama", "mistral", "qwen2"],
    "hidden_act": [None, "silu", "swish"],
    "rope_type": [None, "default", "llama3"],
    "partial_rotary_factor": [None, 1],
    **{name: [None, False] for name in ["rope_interleaved", "use_sliding_window"]},
    "is_causal": [None, True],
    **{name: [None] for name in ["quantization_config", "auto_map", "transformers_weights"]},
}
"""The settings that could make it another network than ours, with the values that do not."""


class Config:
    """The sizes and numbers that make a decoder. A setting that it would ignore is refused."""

    def __init__(self, given: dict[str, Any]) -> None:
        # The rotary settings used to stand at the top, and in `rope_scaling`.
        section = "rope_scaling" if given.get("rope_scaling") else "rope_parameters"
        rotary = given.get(section) or {}
        if not isinstance(rotary, dict) or any(isinstance(x, dict) for x in rotary.values()):
            raise Error(f"config.json: {section} {rotary!r:.80} is not implemented.")
        first = {name: x for name, x in given.items() if name == "original_max_position_embeddings"}
        self.settings = settings = given | {"rope_type": rotary.get("type")} | rotary | first
        for name, values in _IMPLEMENTED.items():
            if (value := settings.get(name)) not in values:
                where = f" in {section}" if name == "rope_type" else ""
                raise Error(f"config.json: {name} {value!r:.80}{where} is not implemented.")

        self.vocabulary, self.layers = self.number("vocab_size"), self.number("num_hidden_layers")
        self.width, self.mlp_width = self.number("hidden_size"), self.number("intermediate_size")
        self.heads = self.number("num_attention_heads")
        self.groups = self.number("num_key_value_heads", self.heads)
        self.head_size = self.number("head_dim", self.width // self.heads)
        self.sharing, left_over = divmod(self.heads, self.groups)  # The heads in each group.
        if left_over or self.head_size % 2:
            raise Error("config.json: head_dim must be even, and num_key_value_heads divide heads.")
        self.epsilon = float(self.number("rms_norm_eps", 1e-6, float))
        self.tied = bool(settings.get("tie_word_embeddings"))  # The last matrix is the first.
        self.window = self.number("max_position_embeddings", 2_048)  # The most tokens in a text.
        self.frequencies = self.rotary_frequencies()

        is_qwen = settings["model_type"] == "qwen2"
        settings.setdefault("sliding_window", 4_096 if given["model_type"] == "mistral" else None)
        if not is_qwen and (sliding := self.number("sliding_window", self.window)) < self.window:
            raise Error(f"config.json: sliding_window {sliding} is not implemented.")
        # The layers that have a bias, by how their names end.
        self.biased: tuple[str, ...] = ("q_proj", "k_proj", "v_proj") * is_qwen
        self.biased += ("q_proj", "k_proj", "v_proj", "o_proj") * bool(given.get("attention_bias"))
        self.biased += ("gate_proj", "up_proj", "down_proj") * bool(given.get("mlp_bias"))
        ends = settings.get("eos_token_id", [] if is_qwen else 2)
        self.end_tokens = ends if isinstance(ends, list) else [ends]

    def rotary_frequencies(self) -> Array:
        """Find how far each pair of a head's numbers turns from one position to the next."""
        exponents = np.arange(0, self.head_size, 2, dtype="float32") / self.head_size
        frequencies: Array = 1 / self.number("rope_theta", 10_000, float) ** exponents
        if self.settings["rope_type"] != "llama3":
            return frequencies
        # Llama 3 lengthened its window by slowing the pairs that made few turns in the old one.
        turns = frequencies * self.number("original_max_position_embeddings") / (2 * np.pi)
        few, many = (self.number(f"{end}_freq_factor", kind=float) for end in ("low", "high"))
        speeds = np.interp(turns, [few, many], [1 / self.number("factor", kind=float), 1])
        return np.asarray(frequencies * speeds, "float32")

    def number(self, name: str, default: Any = None, kind: type = int) -> Any:
        """Return a setting that has to be a number above 0."""
        value: Any = default if self.settings.get(name) is None else self.settings[name]
        if type(value) not in (int, kind) or not value > 0:
            raise Error(f"config.json: {name} is {value!r:.60}, and no positive {kind.__name__}.")
        return value
