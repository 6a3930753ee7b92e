"""Settings for nbval, which runs the notebooks as tests."""


def pytest_collectstart(collector):
    # A picture's HTML depends on the machine's Graphviz. Its plain text is compared instead.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)
