"""A Llama-style decoder as a graph: from some tokens to a score for each token that could follow.

A token is a row of numbers. Each layer adds two things to that row: what *attention* gathers from
the tokens so far, and what an *MLP* makes of the row alone. For attention, each token offers a key
and a value. Those never change, so the caller keeps them in a *cache*, and hands them back in.

There may be any number of new tokens, and of past ones: both extents are `?`.
"""

import minitvm as mt
from minitvm.llm.config import Config


class Decoder:
    """Builds the `module`. Its parameters are the inputs, and then the `weights`.

    tokens           (new)                        Their numbers in the vocabulary.
    cos, sin         (new, 1, head_size)          Of the angles that stand for their positions.
    mask             (new * sharing, past + new)  0 where a token may look, and elsewhere -inf.
    wanted           (rows)                       Which of the new tokens to give scores for.
    keys_0, ...      (groups, past, head_size)    The cache: each layer's keys and values.

    The results are the scores, and then the new tokens' keys and values, in the same order.
    """

    def __init__(self, config: Config, int8: bool = False) -> None:
        self.config, self.int8 = config, int8
        self.weights: dict[str, mt.Var] = {}
        self.past: list[mt.Var] = []
        self.new: list[mt.Expr] = []
        tokens, wanted = (mt.var(x, shape=(None,), dtype="int32") for x in ("tokens", "wanted"))
        self.cos, self.sin = (mt.var(x, shape=(None, 1, config.head_size)) for x in ("cos", "sin"))
        self.mask = mt.var("mask", shape=(None, None))

        x = self.embed(tokens)
        for number in range(config.layers):
            layer = f"model.layers.{number}"
            x += self.attention(self.norm(x, f"{layer}.input_layernorm"), number)
            x += self.mlp(self.norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
        x = self.norm(mt.take(x, wanted, axis=0), "model.norm")
        head = "model.embed_tokens" if config.tied else "lm_head"
        scores = self.linear(x, head, config.vocabulary, config.width)

        inputs = [tokens, self.cos, self.sin, self.mask, wanted, *self.past]
        main = mt.Function([*inputs, *self.weights.values()], mt.Tuple([scores, *self.new]))
        self.module = mt.IRModule({"main": main})

    def embed(self, tokens: mt.Expr) -> mt.Expr:
        """Look up each token's row."""
        table, scale = self.matrix("model.embed_tokens", self.config.vocabulary, self.config.width)
        rows = mt.take(table, tokens, axis=0)
        if scale is None:
            return rows
        return mt.cast(rows, "float32") * mt.expand_dims(mt.take(scale, tokens), axis=1)

    def norm(self, x: mt.Expr, name: str) -> mt.Expr:
        """Scale each row so that its root mean square (RMS) is 1, and then weigh its columns."""
        mean_square = mt.mean(x * x, axis=-1, keepdims=True)
        factor = mt.const(1.0) / mt.sqrt(mean_square + mt.const(self.config.epsilon))
        return x * factor * self.weight(f"{name}.weight", self.config.width)

    def attention(self, x: mt.Expr, layer: int) -> mt.Expr:
        """Give each token an average of the values so far, weighted by how well their keys fit it.

        It does so once for each *head*. The heads are in groups, which share keys and values.
        """
        config, name = self.config, f"model.layers.{layer}.self_attn"
        heads, groups, size = config.heads, config.groups, config.head_size

        def project(which: str, count: int) -> mt.Expr:
            flat = self.linear(x, f"{name}.{which}", count * size, config.width)
            return mt.reshape(flat, [-1, count, size])

        queries = self.rotate(project("q_proj", heads)) * mt.const(size**-0.5)
        keys = self.with_past(self.rotate(project("k_proj", groups)), f"keys_{layer}")
        values = self.with_past(project("v_proj", groups), f"values_{layer}")

        # One matrix product for each group, with a row for each of its heads of each new token.
        by_group = mt.transpose(mt.reshape(queries, [-1, groups, config.sharing * size]), [1, 0, 2])
        fit = mt.nn.batch_matmul(mt.reshape(by_group, [groups, -1, size]), keys, transpose_b=True)
        mixed = mt.nn.batch_matmul(mt.nn.softmax(fit + self.mask), values, transpose_b=False)
        by_token = mt.transpose(mt.reshape(mixed, [groups, -1, config.sharing * size]), [1, 0, 2])
        joined = mt.reshape(by_token, [-1, heads * size])
        return self.linear(joined, f"{name}.o_proj", config.width, heads * size)

    def rotate(self, x: mt.Expr) -> mt.Expr:
        """Turn pairs of numbers by a position's angles, so that a fit depends on the distance."""
        halves = mt.split(x, 2, axis=2)
        return x * self.cos + mt.concatenate([-halves[1], halves[0]], axis=2) * self.sin

    def with_past(self, x: mt.Expr, name: str) -> mt.Expr:
        """Sort new keys or values by group, and put them after those from the cache."""
        self.past.append(mt.var(name, shape=(self.config.groups, None, self.config.head_size)))
        self.new.append(mt.transpose(x, [1, 0, 2]))
        return mt.concatenate([self.past[-1], self.new[-1]], axis=1)

    def mlp(self, x: mt.Expr, name: str) -> mt.Expr:
        """Widen each row in two ways, let one be a gate for the other, and narrow it again."""
        width, inner = self.config.width, self.config.mlp_width
        gate = self.linear(x, f"{name}.gate_proj", inner, width)
        gated = gate * mt.sigmoid(gate) * self.linear(x, f"{name}.up_proj", inner, width)
        return self.linear(gated, f"{name}.down_proj", width, inner)

    def linear(self, x: mt.Expr, name: str, outputs: int, inputs: int) -> mt.Expr:
        """Multiply by a matrix of weights. Nearly all of a model's time is spent here."""
        matrix, scale = self.matrix(name, outputs, inputs)
        y: mt.Expr = mt.nn.dense(x, matrix, out_dtype="float32")
        y = y if scale is None else y * scale
        has_bias = name.endswith(self.config.biased)
        return y + self.weight(f"{name}.bias", outputs) if has_bias else y

    def matrix(self, name: str, rows: int, columns: int) -> tuple[mt.Var, mt.Var | None]:
        """Declare a matrix. In int8, each row has a scale by which its integers are multiplied."""
        if not self.int8:
            return self.weight(f"{name}.weight", rows, columns), None
        integers = self.weight(f"{name}.weight", rows, columns, dtype="int8")
        return integers, self.weight(f"{name}.scale", rows)

    def weight(self, name: str, *shape: int, dtype: str = "float32") -> mt.Var:
        """Declare a parameter, under the name that it has in a model's files."""
        return self.weights.setdefault(name, mt.var(name, shape=shape, dtype=dtype))
