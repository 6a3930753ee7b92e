"""Llama-style language models, compiled by minitvm.

    model = llm.load()
    print(model.decode(model.generate(model.encode("A kernel"), 60)))

Read `decoder.py` first, which is the whole network, and then `model.py`, which runs it. The other
files only read a model's settings, weights and vocabulary.
"""

from minitvm.llm.loading import load
from minitvm.llm.model import Model

__all__ = ["Model", "load"]
