import os

import pytest
from lab_driver import find_browser


@pytest.fixture(scope="module", autouse=True)
def _needs_a_browser():
    if find_browser() is None and not os.environ.get("MINITVM_REQUIRE_BROWSER"):
        pytest.skip("there is no Chromium on PATH")
