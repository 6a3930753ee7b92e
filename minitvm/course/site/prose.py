"""Markdown and code as HTML, with links that lead to pages and headings that can be linked to."""

import re
from collections import Counter
from collections.abc import Mapping
from html import escape, unescape

import mistune
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.util import ClassNotFound

_ALLOWED_TAG = re.compile(r"&lt;(/?(?:details|summary|kbd))&gt;")


def code_html(source: str, language: str = "python") -> str:
    """Colour some code. A language that Pygments does not know stays plain."""
    try:
        lexer = get_lexer_by_name(language)
    except ClassNotFound:
        lexer = TextLexer()
    coloured = highlight(source, lexer, HtmlFormatter(nowrap=True))
    return f'<pre class="code"><code>{coloured.rstrip()}</code></pre>'


class Prose(mistune.HTMLRenderer):
    """Renders the Markdown of one page. `addresses` says where a link to each file should lead."""

    def __init__(self, addresses: Mapping[str, str]) -> None:
        super().__init__()
        self._addresses = addresses
        self._anchors: Counter[str] = Counter()
        self._markdown = mistune.create_markdown(renderer=self, plugins=["table", "strikethrough"])

    def html(self, source: str) -> str:
        """Render a cell. A table gets a frame, so that it can scroll on a narrow screen."""
        rendered = str(self._markdown(source))
        return re.sub(r"(?s)<table>.*?</table>", r'<div class="wide">\g<0></div>', rendered)

    def line(self, source: str) -> str:
        """Render a few words, with no paragraph round them."""
        return self.html(source).removeprefix("<p>").removesuffix("</p>\n")

    def heading(self, text: str, level: int, **attrs: object) -> str:
        """Give a heading the anchor that JupyterLab does, and number any repeat."""
        anchor = re.sub("<.*?>", "", text).replace(" ", "-")
        self._anchors[anchor] += 1
        if self._anchors[anchor] > 1:
            anchor += f"-{self._anchors[anchor]}"
        return f'<h{level} id="{anchor}">{text}</h{level}>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        file, mark, anchor = url.partition("#")
        address = self._addresses.get(file, file)
        return super().link(text, address if "#" in address else address + mark + anchor, title)

    def image(self, text: str, url: str, title: str | None = None) -> str:
        """Link to a picture, since a page must load nothing from elsewhere."""
        return self.link(text or "A picture", url, title)

    def block_code(self, code: str, info: str | None = None) -> str:
        return code_html(code, info or "text")

    def inline_html(self, html: str) -> str:
        """Keep the tags for folds and keys. Any other is shown as text."""
        return _ALLOWED_TAG.sub(r"<\1>", escape(unescape(html)))

    block_html = inline_html
