import pytest

from minitvm.course.site.prose import Prose


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("[a](01_a.ipynb#The-map)", '<a href="01_a.html#The-map">'),
        ("[a](progress.ipynb#Top)", '<a href="index.html#run">'),
        ("[a](https://example.org/01_a.ipynb)", '<a href="https://example.org/01_a.ipynb">'),
        ("![a](https://example.org/a.png)", '<a href="https://example.org/a.png">a</a>'),
        ("`[a](01_a.ipynb)`", "<code>[a](01_a.ipynb)</code>"),
        ('## The `"map"`', '<h2 id="The-&quot;map&quot;">'),
        ("## Hint\n## Hint", '<h2 id="Hint-2">'),
        ("<details><summary>a &lt; b</summary>\n\n*c*", "a &lt; b</summary>\n<p><em>c</em>"),
        ("Press <kbd>A</kbd> for <x>", "Press <kbd>A</kbd> for &lt;x&gt;"),
        ("<script>alert(1)</script>", "&lt;script&gt;"),
        ("```relay\n<b>\n```", "<code>&lt;b&gt;</code>"),
        ("$1 and $2", "$1 and $2"),
        ("| a |\n|---|\n| b |", '<div class="wide"><table>'),
    ],
)
def test_markdown(markdown, html):
    prose = Prose({"01_a.ipynb": "01_a.html", "progress.ipynb": "index.html#run"})
    assert html in prose.html(markdown)
