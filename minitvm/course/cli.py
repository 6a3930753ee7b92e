"""The `minitvm` command."""

import argparse
import io
import logging
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

from minitvm.course import commands
from minitvm.course.commands import DEFAULT_FOLDER
from minitvm.course.courses import OURS
from minitvm.course.grading import NOTEBOOK_TIME_FACTOR, TIMEOUT

LAB_HELP = f"""Copy the course to {DEFAULT_FOLDER} and start JupyterLab there, on the tour. Or name
a DIR that `init` has made, or an empty one. No file is ever overwritten, and nothing is added to a
teacher's handout. Further options, such as --port 9000 or --no-browser, go to JupyterLab."""

INIT_HELP = "Copy the course to DIR, with outputs cleared. No file is ever overwritten."

GRADE_HELP = """Run notebooks and print which exercises pass. THIS RUNS THE STUDENTS' CODE WITH YOUR
RIGHTS: it can read and change whatever you can, so grade other people's work in a container or a
spare account. Each folder or zip file inside PATH is one student's. Answers are checked afresh, so
saved outputs count for nothing. Each notebook runs in an empty folder. The exit status is 1 if a
file could not be read, and otherwise 0, whatever the marks."""

SITE_HELP = """Run the course, and write it to DIR as web pages whose controls and exercises need no
kernel. Put the folder on any web server. The first build fetches Python for the browser, with npm
and pip. If it cannot, it says so, and the pages have no editors."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="minitvm", description="Learn how ML compilers work by replaying real commits."
    )
    parser.add_argument("--version", action="version", version=f"minitvm {version('minitvm')}")
    subcommands = parser.add_subparsers(dest="command", required=True)

    subcommands.add_parser(
        "lab",
        help="copy the course and open it in JupyterLab",
        description=LAB_HELP,
        usage="%(prog)s [-h] [DIR] [JUPYTERLAB OPTION ...]",
    )

    init = subcommands.add_parser("init", help="only copy the course", description=INIT_HELP)
    init.add_argument("folder", metavar="DIR", type=Path, help="the folder to make or fill")

    grader = subcommands.add_parser(
        "grade", help="see which exercises pass", description=GRADE_HELP
    )
    grader.add_argument(
        "paths", metavar="PATH", type=Path, nargs="+", help="a notebook, a folder or a zip file"
    )
    grader.add_argument("--csv", metavar="FILE", type=Path, help="write a row for each exercise")
    grader.add_argument("--totals", metavar="FILE", type=Path, help="write a row for each student")
    grader.add_argument(
        "--timeout",
        metavar="S",
        type=partial(_whole_number, 86_400),
        default=TIMEOUT,
        help="seconds for one statement or check (default: %(default)s); "
        f"a whole notebook gets {NOTEBOOK_TIME_FACTOR} times as long",
    )
    grader.add_argument(
        "--jobs",
        metavar="N",
        type=partial(_whole_number, 256),
        default=0,
        help="notebooks to run at once (default: one for each core)",
    )

    site = subcommands.add_parser(
        "site", help="write the course as web pages", description=SITE_HELP
    )
    site.add_argument("folder", metavar="DIR", type=Path, help="the folder to make or update")
    site.add_argument("--repository", metavar="URL", help="where readers can get the course")

    for command in (init, site):
        command.add_argument(
            "--no-solutions",
            dest="solutions",
            action="store_false",
            help='leave out solutions and "What upstream did"',
        )
    for command in (init, grader, site):
        command.add_argument(
            "--lessons", metavar="LIST", help='only these, such as "0,2-4,workbench" (default: all)'
        )
    for command in (init, grader):
        command.add_argument(
            "--course",
            metavar="MODULE",
            default=OURS,
            help="your own exercises in place of ours: a module's name, or its .py file",
        )
    return parser


def _whole_number(most: int, text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most}")
    return int(text)


def main(argv: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _parser()
    namespace, rest = parser.parse_known_args(argv)
    options = vars(namespace)
    command = options.pop("command")
    if rest and command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the terminal.
    try:
        match command:
            case "grade":
                return commands.grade(**options)
            case "init":
                commands.init(**options)
            case "lab":
                commands.lab(rest)
            case "site":
                from minitvm.course.site.build import write_site

                print(f"Wrote {write_site(**options)}. To try its exercises, serve its folder:")
                print(f'python3 -m http.server -b 127.0.0.1 -d "{options["folder"]}"')
    except (OSError, ValueError) as error:
        print(f"minitvm: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        logging.disable()  # Otherwise asyncio complains of the cell that we abandoned.
        print("\nminitvm: interrupted. Each file is whole, or as it was before.", file=sys.stderr)
        return 130
    return 0
