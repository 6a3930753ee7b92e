"""Mend the links in a handout's Markdown, so that each leads somewhere."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote

# Code comes first, so that what only looks like a link in it is passed over.
_LINK = re.compile(
    r"""(?P<ticks>`+)(?s:.*?)(?P=ticks)
    | !?\[(?P<text>(?:[^][]|\[[^][]*\])*)\] \(\s*(?P<url><[^>]*>|[^)\s]*)[^)]*\)
    | <a\s[^>]*?href=["'](?P<href>[^"']*)[^>]*> (?P<inner>(?s:.*?)) </a>
    | ^\[[^]]+\]:\ *(?P<definition>\S+).*""",
    re.VERBOSE | re.MULTILINE,
)
_NEXT = re.compile(r"^Next: \[.*?\]\((?P<url>\w+\.ipynb)\).*", re.MULTILINE)


def mend_links(markdown: str, exists: Callable[[str], bool], following: str | None) -> str:
    """Keep only the text of a link to a file that does not exist, given with any `#heading`.

    A line that starts with "Next:" and such a link leads to the `following` notebook, if any.
    """

    def mend_link(link: re.Match[str]) -> str:
        url = unquote(link["url"] or link["href"] or link["definition"] or "").strip("<>")
        if not url or re.match(r"\w+:|//", url) or exists(url):
            return link[0]
        return link["text"] or link["inner"] or ""

    def mend_next(line: re.Match[str]) -> str:
        if following is None or exists(line["url"]):
            return line[0]
        return f"Next: [{following}]({quote(following)}.ipynb)."

    return _LINK.sub(mend_link, _NEXT.sub(mend_next, markdown))
