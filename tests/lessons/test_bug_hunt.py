from dataclasses import replace
from functools import cache

import pytest

import minitvm as mt
from minitvm import debug, views
from minitvm.lessons import Practice
from minitvm.lessons import bug_hunt as lesson
from minitvm.lessons.bug_hunt import Hunt, stages
from minitvm.lessons.bug_hunt.faults import FAULTS, NEIGHBOURS
from minitvm.lessons.bug_hunt.hunt import PASSES, STAGES

every_number = pytest.mark.parametrize("number", FAULTS)
NETWORK = Hunt.network
check_fixed_cases = replace(lesson.check_fix, strategy=None)

# For each number, an edit to the faulty source that mends the network, but not the fault.
HALF_FIXES = {
    1: ("axis += bias.ndim", "axis = data.ndim - 1"),
    2: ("mt.minimum: any", "mt.minimum: lambda known: known[0]"),
    3: ("value not in params", "not isinstance(value, mt.Var)"),
    4: ("copier.m", "copier = vars(self).setdefault(new.args[0], mt.ExprMutator()); copier.m"),
    5: ("text.rstrip(suffix)", 'text.removesuffix("f64").rstrip("f")'),
    6: ("len(a) <= len(b)", "len(a) >= len(b)"),
    7: ("if axes and", "if axes and shape[0] and"),
    8: ("np.max(data,", "np.max(data, -1,"),
    9: ('getattr(node, "args", ())', "node.children() * isinstance(node, mt.Call | mt.If)"),
}


@cache
def evidence(number):
    """Find a small program with the tools that the notebook offers."""
    hunt = Hunt(number)
    small = debug.reduce(NETWORK, lambda m: not hunt.test(m).passed, progress=False)
    return hunt.blame(FAULTS[number].stage).shown_by(small)


def edited(number, old, new):
    """Do as a learner does: copy the stage's source, change it, and run it."""
    stage = FAULTS[number].stage
    source, names = Hunt(number).source(stage), {}
    assert source.count(old) == 1
    exec(source.replace(old, new), names)
    return names[stage]


@every_number
def test_the_network_runs_and_comes_out_wrong(number):
    assert "The result is wrong" in Hunt(number).test(NETWORK).headline


@every_number
def test_bisect_points_at_the_stage_only_if_it_is_a_pass(number):
    stage = FAULTS[number].stage
    culprit = debug.bisect(NETWORK, Hunt(number).passes).culprit
    assert culprit == (stage if stage in PASSES else None)


def test_every_stage_has_a_fault_and_four_are_no_passes():
    assert sorted(fault.stage for fault in FAULTS.values()) == sorted(STAGES)
    assert len(set(STAGES) - set(PASSES)) == 4


@every_number
def test_the_faulty_stage_differs_in_one_line_and_nothing_else(number):
    hunt, other = Hunt(number), Hunt(number % len(FAULTS) + 1)
    stage = FAULTS[number].stage
    lines = zip(hunt.source(stage).splitlines(), other.source(stage).splitlines(), strict=True)
    assert sum(a != b for a, b in lines) == 1
    assert [code.__name__ for code in hunt.stages.values()] == STAGES
    assert len({code.__module__ for code in hunt.stages.values()}) == 1


@every_number
def test_only_the_right_stage_passes(number):
    passed = [name for name in STAGES if lesson.check_stage(Hunt(number).blame(name)).passed]
    assert passed == [FAULTS[number].stage]


@every_number
def test_a_reduced_program_shows_its_own_fault_and_no_other(number):
    assert lesson.check_program(evidence(number)).passed
    assert "at most 5" in lesson.check_program(evidence(number).shown_by(NETWORK)).headline
    foreign = evidence(number).shown_by(evidence(number % len(FAULTS) + 1).program)
    assert "gets this program right" in lesson.check_program(foreign).headline


@every_number
def test_the_mended_source_passes_and_the_unchanged_stage_fails(number):
    stage, right, wrong, _ = FAULTS[number]
    report = check_fixed_cases(evidence(number).mended_by(edited(number, wrong, right)))
    assert report.passed
    assert f"Number {number} is solved" in repr(report)
    unchanged = evidence(number).mended_by(Hunt(number).stages[stage])
    assert "still goes wrong" in lesson.check_fix(unchanged).headline


@every_number
def test_a_fix_that_mends_only_the_network_fails(number):
    half = edited(number, *HALF_FIXES[number])
    assert Hunt(number).replacing(FAULTS[number].stage, half).test(NETWORK).passed
    assert not check_fixed_cases(evidence(number).mended_by(half)).passed


@pytest.mark.parametrize("number", [2, 3, 4, 6, 7, 9])
def test_switching_an_optimisation_off_fails(number):
    idle = mt.vm.Compiler if number == 3 else lambda mod: mod
    assert "its job" in lesson.check_fix(evidence(number).mended_by(idle)).headline


def test_a_more_cautious_fix_passes():
    cautious = edited(2, "mt.minimum: any, ", "")
    assert check_fixed_cases(evidence(2).mended_by(cautious)).passed


def test_numbers_cannot_be_mixed():
    solved = evidence(1).mended_by(edited(1, "+= bias.ndim", "+= data.ndim"))
    assert "`diagnosis`" in lesson.check_program(replace(solved, stage="softmax")).headline
    assert "`evidence`" in lesson.check_fix(replace(solved, number=8, stage="softmax")).headline
    assert not lesson.check_fix(replace(solved, program=None)).passed


def test_an_answer_stays_right_when_the_number_is_changed():
    stage, right, wrong, _ = FAULTS[8]
    solved = replace(evidence(8).mended_by(edited(8, wrong, right)), number=2)
    assert "Number 8 is solved" in repr(check_fixed_cases(solved))
    assert "put that number back" in repr(lesson.check_stage(Hunt(2).blame(stage)))


@every_number
def test_only_the_number_that_the_notebook_solves_is_practice(number):
    for report in lesson.check_stage(evidence(number)), lesson.check_program(evidence(number)):
        assert isinstance(report, Practice) == ("earns no mark" in repr(report)) == (number == 1)
    assert isinstance(lesson.check_program(replace(evidence(number), number=1)), Practice) == (
        number == 1
    )


@pytest.mark.parametrize(
    "fix", [mt.transform.EliminateCommonSubexpr, stages.MergeCalls, Hunt(2).stages["MergeCalls"]]
)
def test_our_own_pass_is_no_fix(fix):
    assert "course's own code" in check_fixed_cases(evidence(6).mended_by(fix)).headline


@pytest.mark.parametrize(
    "program",
    [
        "nonsense(",
        42,
        "def @main(%x: float32) { add(%x, 1) }",
        "def @main() { divide(1, 0) }",
        "def @f() { 1 } def @main() { @f }",
    ],
)
def test_a_program_that_is_itself_wrong_shows_nothing(program):
    assert not lesson.check_program(evidence(1).shown_by(program)).passed


def test_a_fault_of_the_learners_own_is_reported_at_their_line():
    assert "Add a class or function" in lesson.check_fix(evidence(2)).headline

    def broken(mod):
        return mod.missing

    assert "return mod.missing" in repr(lesson.check_fix(evidence(2).mended_by(broken)))


def test_without_its_fault_the_compiler_is_right():
    sound = Hunt(1).replacing("bias_add", stages.bias_add)
    for program in [*NEIGHBOURS, *map(debug.random_program, range(25))]:
        assert sound.test(program).passed, program


def test_the_worked_solution_tells_the_truth(solution):
    hunt, args = Hunt(1), debug.random_inputs(NETWORK)
    read = hunt.read(NETWORK)
    assert str(read) == str(NETWORK)
    assert not debug.same_value(mt.evaluate(NETWORK, *args), mt.evaluate(read, *args))
    assert hunt.test(solution("bug_hunt.program").program.replace("-1", "1")).passed


@every_number
def test_every_stage_can_be_read_and_the_machine_stepped(number):
    hunt, small = Hunt(number), evidence(number).program
    view = hunt.browse()
    for position in view.positions():
        assert position["stage"] in repr(view.move(**position))
    steps = views.vm_step(hunt.compile(small), *debug.random_inputs(small))
    assert "returns" in repr(steps.move(**steps.positions()[-1]))


def test_the_pipeline_view_takes_the_passes():
    view = views.pipeline(evidence(2).program, Hunt(2).passes)
    assert "`DropRelus`: 1 removed" in repr(view.move(stage=2))


def test_an_unknown_number_or_stage_is_refused():
    with pytest.raises(ValueError, match="from 1 to 9"):
        Hunt(0)
    with pytest.raises(ValueError, match="There are: ReadText"):
        Hunt(1).source("parser")


def test_a_fix_that_forgets_the_order_of_an_attribute_fails():
    unordered = edited(6, "len(a) <= len(b) and all(map(self.equal, a, b))", "set(a) == set(b)")
    report = repr(check_fixed_cases(evidence(6).mended_by(unordered)))
    assert "transpose" in report
    assert "Expected, field 1:" in report


def test_each_remark_for_the_teacher_names_the_number():
    for check in lesson.check_stage, lesson.check_program, lesson.check_fix:
        assert "number 5" in check.remark(evidence(5)).lower()


@pytest.mark.parametrize(("number", "method"), [(5, "def scalar"), (6, "def same_attrs")])
def test_deleting_the_faulty_method_is_no_fix(number, method):
    report = check_fixed_cases(evidence(number).mended_by(edited(number, method, "def unused")))
    assert "leaves all the work" in report.headline


@pytest.mark.parametrize(
    ("number", "old", "new"),
    [
        (1, "axis < 0", "axis <= 0"),
        (1, "+= data.ndim", "+= min(max(data.ndim, 2), 3)"),
        (3, "isinstance(n, mt.Call) and ", ""),
        (5, "int(digits)", "int(float(digits))"),
        (6, "isinstance(a, tuple) and ", ""),
        (6, "all(map(self.equal, a, b))", "hash(a) == hash(b)"),
        (7, "shape[axis] for", "2 if shape[axis] is None else shape[axis] or 1 for"),
        (7, "<= {1}", "<= {2}"),
        (7, " and not old.attrs.exclude", ""),
        (8, "np.exp(data - shift)", "np.exp(data - shift).astype('float32')"),
        (9, "isinstance(wanted, mt.TensorType) and ", ""),
    ],
)
def test_a_fix_that_brings_a_fault_of_its_own_fails(number, old, new):
    stage, right, wrong, _ = FAULTS[number]
    source, names = Hunt(number).source(stage).replace(wrong, right), {}
    assert source.count(old) == 1
    exec(source.replace(old, new), names)
    assert not check_fixed_cases(evidence(number).mended_by(names[stage])).passed


def test_the_source_quiz_is_right_that_no_ill_typed_cut_is_tested(right_options):
    # One cut takes the transpose out, and so adds a (2, 3) to a (3, 2).
    x, y = mt.var("x", shape=(2, 3)), mt.var("y", shape=(3, 2))
    tested = []

    def only_the_whole_fails(mod):
        tested.append(mod)
        return len(tested) == 1

    debug.reduce(mt.transpose(x) + y, only_the_whole_fails, progress=False)
    assert len(tested) > 1
    assert all(mt.infer_type(mod) for mod in tested)
    quiz = lesson.read_source()
    [right] = right_options(quiz)
    assert "never runs your test" in right
