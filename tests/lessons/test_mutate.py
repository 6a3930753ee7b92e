import dataclasses

import mutate
import pytest
from answers import exercise_of, notebook_of


def test_each_mutant_has_one_change():
    source = 'def f(a: int | None):\n    """Doc."""\n    if a < 1:\n        raise E(a + 1)\n'
    changes = {mutant.change for mutant in mutate.mutants(source)}
    assert {"- if a < 1:\n+ if a <= 1:", "- raise E(a + 1)\n+ pass"} <= changes
    assert not any("a - 1" in change or "int & None" in change for change in changes)


def test_a_weak_check_has_survivors_that_the_real_one_kills():
    real = exercise_of("any_join.fix")
    weak = dataclasses.replace(real, cases=[((3,), (3,))], strategy=None)
    planted = [each.source for each in mutate.mutants(notebook_of(real.id).solution(real.id))]
    slipping = [source for source in planted if mutate.passes(weak, source)]
    assert any(not mutate.passes(real, source) for source in slipping)


def test_an_unknown_name_is_refused(capsys):
    with pytest.raises(SystemExit):
        mutate.main(["any_joint"])
    assert "no exercise or lesson called any_joint" in capsys.readouterr().err
