import pytest

import minitvm as mt
from minitvm import views
from minitvm.views import timing


@pytest.fixture
def takes(monkeypatch):
    """Make work that moves a made-up clock on by each of some times in turn."""
    now = [0.0]
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def work(*seconds):
        left = iter(seconds)
        return lambda: now.__setitem__(0, now[0] + next(left))

    return work


def test_each_rival_keeps_its_own_best(takes):
    assert timing.best_times(takes(4, 3, 2, 5), takes(1, 7, 7, 7), rounds=2) == [2, 1]


def test_slow_work_gets_one_round(takes):
    assert timing.best_times(takes(8, 4, 1, 1), patience=0.5) == [4]


def test_times_are_shown_and_stay_out_of_the_summary(takes):
    panel = views.timings({"<slow>": takes(0.5, 0.25), "quick": takes(0.125, 0.125)})
    assert str(panel) == "Times on this machine, for: <slow>; quick"
    for part in "&lt;slow&gt;", "250 ms", "125 ms", f">{'█' * 30}<", f">{'█' * 15}<":
        assert part in panel.html()
    assert panel._repr_mimebundle_()[0]["image/png"]


def test_counts_stay_in_the_summary_and_the_times_beside_them_do_not():
    panel = timing.beside_counts({"ours": 0.5, "theirs": 0.125}, {"ours": [1234]}, ["Lines"])
    assert str(panel).splitlines()[1:] == [" | Lines", "ours | 1,234", "theirs | "]
    for part in "1,234", "500 ms", "4.0×", "1.0×":
        assert part in panel.html()


def test_a_profile_shows_every_kernel():
    x = mt.var("x", shape=(2, 3))
    executable = mt.vm.compile(mt.sum(mt.exp(x)), passes=[], target="llvm")
    panel = views.timings(executable.profile([[1, 2, 3]] * 2))
    assert str(panel) == "Times on this machine, for 2 kernels"
    for part in "exp", "sum", "2×3 → scalar", "100.0%":
        assert part in panel.html()
