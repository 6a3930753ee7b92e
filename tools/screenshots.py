"""Run copies of notebooks in real JupyterLab, 1280 pixels wide, and save them as PNG pages.

Errors, stderr text and outputs too wide for their cell are printed, and make the exit status 1.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
from pathlib import Path

from lab_driver import THEMES, Lab, browse, find_browser, serve

PAGE_HEIGHT = 1600
OVERLAP = 60
KEYS = {
    ".noUi-handle": ["ArrowRight"] * 3,
    "select": ["Space", "ArrowDown", "Enter"],  # In a notebook, ArrowDown alone does not move it.
    "input[type=radio]:first-of-type": ["Space"],
    "input[type=checkbox]": ["Space"],
    "input[type=number]": ["ArrowUp", "Enter"],
    ".widget-button": ["Space"],
}


def move_controls(lab: Lab) -> int:
    """Move each control from the keyboard, and return how many there were."""
    moved = 0
    for selector, keys in KEYS.items():
        controls = lab.page.locator(f".jp-OutputArea {selector}:visible:not([disabled])")
        for control in controls.element_handles():
            if control.is_visible():  # An earlier move may have removed it.
                for key in keys:
                    control.press(key)
                lab.settle()
                moved += 1
    return moved


def save_pages(lab: Lab, stem: Path) -> list[Path]:
    """Scroll through the notebook, and save each screen."""
    for old in stem.parent.glob(f"{stem.name}-[0-9][0-9].png"):
        old.unlink()
    scroller = lab.page.locator(".jp-NotebookPanel:visible .jp-WindowedPanel-outer")
    last_cell = scroller.locator(".jp-Cell").last
    height = scroller.evaluate("e => e.clientHeight")
    pages = []
    for index in itertools.count():
        scroller.evaluate("(e, top) => e.scrollTop = top", index * (height - OVERLAP))
        lab.page.wait_for_timeout(400)
        pages.append(stem.with_name(f"{stem.name}-{index + 1:02}.png"))
        lab.page.screenshot(path=pages[-1])
        bottom = "e => e.getBoundingClientRect().bottom"
        if last_cell.evaluate(bottom) <= scroller.evaluate(bottom) + 1:
            break
    return pages


def photograph(lab: Lab, notebook: Path, options: argparse.Namespace) -> list[str]:
    """Run one notebook, save its pages, and return what is wrong with it."""
    lab.open(notebook.name)
    lab.run_all()
    if options.move:
        print(f"{notebook.name}: moved {move_controls(lab)} controls")
    if options.unfold:
        lab.page.locator(".jp-Cell details").evaluate_all("all => all.forEach(e => e.open = true)")
    for theme in THEMES if options.theme == "both" else [options.theme]:
        lab.set_theme(theme)
        print(*save_pages(lab, options.out / f"{notebook.stem}-{theme}"), sep="\n", flush=True)
    return lab.problems() + lab.overflows()


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the pages")
    parser.add_argument("--theme", choices=[*THEMES, "both"], default="light")
    parser.add_argument("--move", action="store_true", help="move each control first")
    parser.add_argument("--unfold", action="store_true", help="open hints and solutions first")
    options = parser.parse_args(argv)
    if find_browser() is None:
        parser.error("there is no Chromium on PATH")
    options.out.mkdir(parents=True, exist_ok=True)

    status = 0
    with tempfile.TemporaryDirectory() as folder:
        for notebook in options.notebooks:
            shutil.copy(notebook, folder)
        with serve("jupyterlab", folder) as address, browse(address, PAGE_HEIGHT) as lab:
            for notebook in options.notebooks:
                for problem in photograph(lab, notebook, options):
                    print(f"{notebook.name}: PROBLEM: {problem}", flush=True)
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
