"""Measure SmolLM2 beside llama.cpp and PyTorch, and print those tables of docs/performance.md.

pip install -e ".[bench]"
pip install --no-binary llama-cpp-python llama-cpp-python    # Built for this CPU, in some minutes.
python benchmarks/language_model.py [speed] [start] [profile]
"""

import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import gguf
import llama_cpp
import numpy as np
import torch
from timing import Rows, print_tables
from transformers import AutoModelForCausalLM

from minitvm import llm
from minitvm.views.timing import ms

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS, TOKENS, PROMPT, LONG = 9, 48, 128, 1_000

Feed = Callable[[int], object]
"""Starts a text with a prompt of some length. What it returns, when called, adds one token."""


def ours(weights: str, threads: int) -> Feed:
    model = llm.load(NAME, weights=weights, threads=threads)
    model.config.end_tokens = []

    def start(length: int) -> object:
        tokens = model.generate(range(length))
        next(tokens)
        return partial(next, tokens)

    return start


def pytorch(model: Any, threads: int) -> Feed:
    run = torch.inference_mode()(partial(model, logits_to_keep=1))

    def start(length: int) -> object:
        torch.set_num_threads(threads)
        cache = run(torch.arange(length)[None]).past_key_values
        return partial(run, torch.tensor([[1]]), past_key_values=cache)

    return start


def write_gguf(model: Any, path: Path, weights: str) -> None:
    """Save the weights for timing alone: with no vocabulary, and in PyTorch's rotary order."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if name != "lm_head.weight":  # It is the embedding's table again.
            kind = gguf.GGMLQuantizationType[
                "Q8_0" if (weights, weight.ndim) == ("int8", 2) else "F32"
            ]
            data = gguf.quants.quantize(weight.numpy(), kind)
            writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama(path: Path, threads: int) -> Feed:
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch = 2_048, threads, threads
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    context = llama_cpp.llama_init_from_model(model, options)
    tokens = (llama_cpp.llama_token * LONG)(*range(LONG))

    def add(count: int) -> None:
        assert llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, count)) == 0

    def start(length: int) -> object:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        add(length)
        return partial(add, 1)

    return start


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def token_after(length: int, count: int, feed: Any) -> float:
    add = feed(length)
    return median(timed(add) for _ in range(count))


def speed() -> Rows:
    """The rivals take turns. A time is the median over the rounds, and so is a ratio."""
    reference = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    works = {
        "A token": (partial(token_after, 1, TOKENS), ROUNDS),
        f"A prompt of {PROMPT}": (lambda feed: timed(partial(feed, PROMPT)), ROUNDS),
        f"A token after {LONG:,}": (partial(token_after, LONG, 16), 3),
    }
    yield [
        "Work",
        "Weights",
        "Threads",
        "Ours",
        "llama.cpp",
        "Times as long",
        "PyTorch",
        "Times as long",
    ]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for weights, threads in product(["float32", "int8"], [1, 2]):
            if not (path := Path(folder, f"{weights}.gguf")).exists():
                write_gguf(reference, path, weights)
            feeds = [ours(weights, threads), llama(path, threads)]
            feeds += [pytorch(reference, threads)] if weights == "float32" else []
            for work, (measure, rounds) in works.items():
                times = np.array([[measure(feed) for feed in feeds] for _ in range(rounds)])
                row = [work, weights, str(threads), ms(np.median(times[:, 0]))]
                for theirs in times.T[1:]:
                    row += [ms(np.median(theirs)), f"{np.median(times[:, 0] / theirs):.2f}"]
                rows.append(row + [""] * (8 - len(row)))
    yield from sorted(rows, key=lambda row: list(works).index(row[0]))


FIRST_TOKEN = """
import re, sys, time
from pathlib import Path
start = time.perf_counter()
from minitvm import llm
model = llm.load(sys.argv[1], weights=sys.argv[2])
tokens = model.generate(model.encode("What is a compiler?", chat=True))
next(tokens)
seconds = time.perf_counter() - start
list(model.generate(range(128), 128))
peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
print(seconds, int(peak) * 1024, sum(x.nbytes for x in model.weights.values()))
"""


def start() -> Rows:
    """Each is a new process, on Linux. The peak takes in a prompt of 128 and 128 more tokens."""
    yield ["Weights", "From `import` to the first token", "The weights take", "Peak memory"]
    for weights in "float32", "int8":
        found = subprocess.check_output([sys.executable, "-c", FIRST_TOKEN, NAME, weights])
        seconds, peak, size = map(float, found.split())
        yield [weights, f"{seconds:.1f} s", f"{size / 1e6:.0f} MB", f"{peak / 1e6:.0f} MB"]


def profile() -> Rows:
    """Add up the kernels of each kind."""
    kinds = {"dense": "Products with weights", "batch_matmul|softmax": "Attention"}
    kinds |= {"fused_concatenate": "Copying the cache", "": "Other kernels"}
    columns = []
    for weights in "float32", "int8":
        model, shares = llm.load(NAME, weights=weights), Counter[str]()
        found = model.executable.profile(inputs=model.inputs([1]))
        for kernel in found.kernels:
            shares[next(kinds[x] for x in kinds if re.search(x, kernel.name))] += kernel.share
        columns.append([*map(shares.get, kinds.values()), found.overhead / found.total])
    yield ["Share of a token's run", "float32", "int8"]
    for kind, *shares in zip([*kinds.values(), "Python"], *columns, strict=True):
        yield [kind, *[f"{share:.1%}" for share in shares]]


if __name__ == "__main__":
    print_tables({"speed": speed, "start": start, "profile": profile})
