"""Train the language model that ships in minitvm/llm, on the course's own prose.

It needs `pip install -e ".[bench]"`, and takes about five minutes on two cores. A token is one byte
of UTF-8, and the newline that ends a paragraph is the end token. Saved outputs depend on these
weights, so refresh the notebooks and the docs after training again.
"""

import json
import re
from pathlib import Path

import nbformat
import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

ROOT = Path(__file__).parents[1]
CONFIG = {
    "model_type": "llama",
    "vocab_size": 256,
    "hidden_size": 96,
    "intermediate_size": 256,
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "tie_word_embeddings": True,
    "eos_token_id": ord("\n"),
}
STEPS, BATCH = 1_500, 12  # With more, it learns the prose by heart, and spells worse.


def paragraphs() -> list[str]:
    """List the paragraphs of the notebooks and the docs, without code, tables or markup."""
    pages = [path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md"))]
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        pages += [x.source for x in nbformat.read(path, 4).cells if x.cell_type == "markdown"]
    text = re.sub(r"(?s)```.*?```|<details>.*?</details>", "", "\n\n".join(pages))
    text = re.sub(r"[`*]", "", re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text))
    found = [" ".join(part.split()) for part in re.split(r"\n\n|\n- ", text)]
    return [part for part in dict.fromkeys(found) if len(part) > 40 and part[0].isalpha()]


def as_tokens(parts: list[str]) -> torch.Tensor:
    return torch.tensor(list("".join(f"{part}\n" for part in parts).encode()))


def batch_of(tokens: torch.Tensor, count: int) -> torch.Tensor:
    """Cut stretches as long as the window, each from the start of a word."""
    window = CONFIG["max_position_embeddings"]
    [starts] = torch.where(tokens[: -window - 1] <= ord(" "))
    return tokens[starts[torch.randint(len(starts), (count, 1))] + 1 + torch.arange(window)]


def main() -> None:
    torch.manual_seed(0)
    parts = paragraphs()
    held_out = batch_of(as_tokens(parts[::40]), 32)
    tokens = as_tokens([part for number, part in enumerate(parts) if number % 40])
    model = LlamaForCausalLM(LlamaConfig(**CONFIG))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, STEPS, pct_start=0.05)
    print(f"{model.num_parameters():,} weights, and {len(tokens):,} bytes of prose")
    for step in range(1, STEPS + 1):
        batch = batch_of(tokens, BATCH)
        loss = model(batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 250 == 0:
            unseen = model(held_out, labels=held_out).loss
            print(f"Step {step}: loss {loss.item():.2f}, held out {unseen.item():.2f}", flush=True)
    weights = {name: x.detach().half().numpy() for name, x in model.named_parameters()}
    np.savez(ROOT / "minitvm/llm/tiny.npz", **weights)
    (ROOT / "minitvm/llm/tiny.json").write_text(json.dumps(CONFIG, indent=2) + "\n")


if __name__ == "__main__":
    main()
