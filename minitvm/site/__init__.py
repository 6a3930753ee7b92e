"""The course as a static site, whose controls and quizzes work without a kernel.

`build.py` has the whole story. Each notebook is run (`running.py`) in a kernel where a view shows
itself as data (`capture.py`), with its positions drawn beforehand (`positions.py`). Its cells then
become a page (`pages.py`, `prose.py`), on which `static/site.js` swaps those pictures.
"""

from pathlib import Path

__all__ = ["write_site"]


def write_site(target: Path, source: Path | None = None) -> Path:
    """Write the course in `source`, by default our own, to `target`. Return the front page's path.

    Raises `OSError` if a file is missing or in the way, and `ValueError` if a notebook fails.
    """
    # Every kernel imports this package, and would take seconds longer to start with this in it.
    from minitvm.site.build import build

    return build(target, source)
