"""From text to tokens and back."""

import json
import time
from typing import Any, NoReturn

from minitvm.errors import Error


class Vocabulary:
    """A model's `tokenizer`, and the `settings` of its tokenizer_config.json.

    The tiny model has neither. Each of its tokens is a byte of UTF-8.
    """

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        if settings.get("split_special_tokens"):
            raise Error("tokenizer_config.json: split_special_tokens is not implemented.")
        self.tokenizer, self.settings = tokenizer, settings

    def encode(self, text: str, is_chat: bool) -> list[int]:
        """A tokenizer may add a start token, which a chat's template has written already."""
        if self.tokenizer is None:
            return list(text.encode())
        return list(self.tokenizer.encode(text, add_special_tokens=not is_chat).ids)

    def decode(self, tokens: list[int]) -> str:
        """A token may be part of a character. What makes no whole one becomes �."""
        if self.tokenizer is None:
            return bytes(tokens).decode(errors="replace")
        return str(self.tokenizer.decode(tokens))

    def chat(self, messages: list[dict[str, str]]) -> str:
        """Fill in the model's template. That is a stranger's program, so it gets a sandbox."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if isinstance(template := self.settings.get("chat_template"), list):
            template = {each["name"]: each["template"] for each in template}.get("default")
        if not template:
            raise Error("This model has no chat template. Without chat=True, it continues a text.")
        tokens = {name: x for name, x in self.settings.items() if name.endswith("_token") and x}
        names = {name: x["content"] if isinstance(x, dict) else x for name, x in tokens.items()}
        names |= {"raise_exception": _refuse, "strftime_now": time.strftime, "messages": messages}
        jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        jinja.add_extension("jinja2.ext.loopcontrols")
        jinja.filters["tojson"] = lambda x, **how: json.dumps(x, **{"ensure_ascii": False} | how)
        try:
            return jinja.from_string(template, names).render(add_generation_prompt=True, tools=None)
        except Exception as error:
            raise Error(f"The model's chat template fails: {error}") from None


def _refuse(message: str) -> NoReturn:
    raise Error(message)
