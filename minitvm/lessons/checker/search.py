"""The search for a small random case that an answer gets wrong."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random
from typing import Any
from unittest.mock import patch

from hypothesis import Phase, Verbosity, find, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky, NoSuchExample
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from hypothesis.strategies import SearchStrategy

from minitvm.debug.report import Report

SHRINKING_SECONDS = 1.5
"""The clock decides only how small a counterexample gets, and never the verdict."""


class _TimeIsUp(BaseException):
    """Gets out of Hypothesis, which would take an `Exception` for one more failure."""


def search(
    strategy: SearchStrategy[Any], examples: int, try_case: Callable[[Any], Report | None]
) -> Report | None:
    """Return the shortest report of a failure on seeded random cases, if there is any."""
    failures: list[Report] = []
    deadline = float("inf")

    def fails(case: Any) -> bool:
        nonlocal deadline
        started = time.monotonic()
        failure = try_case(case)
        if failure is not None:
            failures.append(failure)
            deadline = min(deadline, started + SHRINKING_SECONDS)
        if time.monotonic() > deadline:
            raise _TimeIsUp
        return failure is not None

    quietly = settings(
        settings.get_profile("default"),  # Hypothesis picks another where it finds itself in CI.
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
    )
    with _same_everywhere(), suppress(NoSuchExample, Flaky, _TimeIsUp):
        find(strategy, fails, settings=quietly, random=Random(0))
    # Among equals take the latest, which Hypothesis has simplified the most.
    return min(reversed(failures), key=lambda report: len(str(report)), default=None)


@contextmanager
def _same_everywhere() -> Iterator[None]:
    """Keep Hypothesis from reading the learner's files, and from writing among them.

    It mixes into its cases the constants that it finds in local source, and no setting stops that.
    Even with no database, it keeps caches in the current folder.
    """
    no_constants = patch.multiple(providers, _get_local_constants=Constants, CONSTANTS_CACHE={})
    with no_constants, tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
