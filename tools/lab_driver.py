"""Drive real JupyterLab in Chromium, for the browser tests and for screenshots."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jupyter_server.serverapp import list_running_servers
from playwright.sync_api import Page, sync_playwright

PATIENCE = 300
"""Seconds to wait for any one thing. Only a fault uses them up."""

THEMES = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SETTINGS = {
    # Without windowing, cells that are out of sight are in the page too.
    "notebook-extension/tracker": {"windowingMode": "none", "scrollPastEnd": True},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}
SERVER_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",  # The system picks a free one.
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"

# A widget's callback has no cell to write to, so we listen to the kernel itself. We start at the
# first cell: before it, JupyterLab asks for widgets, and an old kernel complains that it has none.
RECORD_PROBLEMS = f"""() => {{
    window.problems = [];
    let started = false;
    {KERNEL}.iopubMessage.connect((_, {{header, content}}) => {{
        started ||= header.msg_type === "execute_input";
        if (!started) return;
        if (header.msg_type === "error") problems.push(`${{content.ename}}: ${{content.evalue}}`);
        if (content.name === "stderr") problems.push(`stderr: ${{content.text}}`);
    }});
}}"""

FIND_OVERFLOWS = """() => [...document.querySelectorAll(".jp-Notebook .jp-Cell")].flatMap(cell => {
    const parts = cell.querySelectorAll(":is(.jp-OutputArea-output, .jp-MarkdownOutput)");
    const excess = Math.max(0, ...[...parts]
        .flatMap(part => [part, ...part.querySelectorAll("*")])
        .filter(e => e instanceof HTMLElement && e.clientWidth > 1)
        .filter(e => getComputedStyle(e).overflowX !== "visible")
        .map(e => e.scrollWidth - e.clientWidth));
    const start = cell.innerText.trim().replace(/\\s+/g, " ").slice(0, 60);
    return excess > 2 ? [`overflows by ${excess} px: ${start}`] : [];
})"""


def find_browser() -> str | None:
    """Return the path of a Chromium on PATH."""
    return next(filter(None, map(shutil.which, BROWSERS)), None)


@contextmanager
def serve(*command: str, trust: Iterable[Path] = ()) -> Iterator[str]:
    """Run `python -m COMMAND`, which starts JupyterLab, and yield its address with the token.

    The server starts with no settings, and trusts no notebook but those in `trust`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for plugin, values in SETTINGS.items():
            file = home / "config/lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
            file.parent.mkdir(parents=True)
            file.write_text(json.dumps(values))
        environment = os.environ | {
            "JUPYTER_CONFIG_DIR": str(home / "config"),
            "JUPYTER_DATA_DIR": str(home / "data"),
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "IPYTHONDIR": str(home / "ipython"),
        }
        for notebook in trust:
            sign = [sys.executable, "-m", "nbformat.sign", notebook]
            subprocess.run(sign, env=environment, check=True, capture_output=True)
        log = home / "server.log"
        with log.open("w") as output:
            server = subprocess.Popen(
                [sys.executable, "-m", *command, *SERVER_OPTIONS],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + PATIENCE
            while not (address := _listening_at(home / "runtime")):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield address
        finally:
            server.terminate()  # It shuts its kernels down first.
            try:
                server.wait(60)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _listening_at(runtime: Path) -> str | None:
    """Return the server's address once it takes connections.

    Jupyter logs that it is running, and writes down its port, before it listens there.
    """
    for info in list_running_servers(str(runtime)):
        with (
            suppress(ConnectionRefusedError),
            socket.create_connection(("127.0.0.1", info["port"])),
        ):
            return f"http://127.0.0.1:{info['port']}/?token={info['token']}"
    return None


class Lab:
    """A JupyterLab tab. `page` is Playwright's."""

    def __init__(self, page: Page) -> None:
        self.page = page

    def command(self, name: str, **arguments: object) -> None:
        """Run a JupyterLab command to its end."""
        self.page.evaluate(
            """([name, args]) => {
                window.finished = false;
                jupyterapp.commands.execute(name, args).finally(() => window.finished = true);
            }""",
            [name, arguments],
        )
        self.page.wait_for_function("window.finished")

    def open(self, path: str) -> None:
        """Open a notebook, in place of any other."""
        self.page.evaluate("""async () => {
            const panel = jupyterapp.shell.currentWidget;
            if (!panel?.sessionContext) return;
            await panel.sessionContext.ready;
            await panel.sessionContext.shutdown();
            panel.dispose();
        }""")
        self.command("docmanager:open", path=path, kernel={"name": "python3"})
        self.wait_for_notebook(path)

    def wait_for_notebook(self, path: str) -> None:
        """Wait until this notebook is in front."""
        self.page.wait_for_function(
            "path => jupyterapp.shell.currentWidget?.context?.path === path", arg=path
        )

    def run_all(self) -> None:
        """Run every cell of the open notebook, and from now on record what goes wrong."""
        self.page.wait_for_function(f"{KERNEL}?.status === 'idle'")
        self.page.evaluate(RECORD_PROBLEMS)
        self.command("notebook:run-all-cells")
        self.settle()
        self.page.get_by_text("Loading widget...").first.wait_for(state="hidden")

    def settle(self) -> None:
        """Wait until the kernel has been quiet for a moment."""
        self.page.evaluate(f"""() => new Promise(resolve => {{
            const kernel = {KERNEL};
            let timer;
            const restart = () => {{
                clearTimeout(timer);
                timer = setTimeout(finish, kernel.status === "busy" ? {PATIENCE * 1000} : 700);
            }};
            const finish = () => {{ kernel.anyMessage.disconnect(restart); resolve(); }};
            kernel.anyMessage.connect(restart);
            kernel.statusChanged.connect(restart);
            restart();
        }})""")

    def set_theme(self, theme: str) -> None:
        """Switch to the "light" or the "dark" theme."""
        self.command("apputils:change-theme", theme=THEMES[theme])
        self.page.wait_for_selector(f"body[data-jp-theme-name='{THEMES[theme]}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def problems(self) -> list[str]:
        """Return every error and all stderr text since `run_all`, widget callbacks included."""
        return list(self.page.evaluate("window.problems"))

    def overflows(self) -> list[str]:
        """Describe each cell with output that is cut off or needs scrolling sideways."""
        return list(self.page.evaluate(FIND_OVERFLOWS))


@contextmanager
def browse(address: str, height: int = 800) -> Iterator[Lab]:
    """Open a server's first page in a window as wide as a laptop's."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=BROWSER_FLAGS)
        try:
            page = browser.new_page(viewport={"width": 1280, "height": height})
            page.set_default_timeout(PATIENCE * 1000)
            page.goto(address)
            page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
            page.wait_for_selector("#jupyterlab-splash", state="detached")
            yield Lab(page)
        finally:
            browser.close()
