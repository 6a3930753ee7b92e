import inspect
import re
from dataclasses import replace

import pytest

import minitvm as mt
from minitvm.lessons import if_register as lesson
from minitvm.vm import bytecode

PIN, FIX, TRANSFER = (f"if_register.{word}" for word in ("pin", "fix", "transfer"))


def program(body):
    return mt.parse("def @main(%c: bool, %a: int32, %b: int32) {" + body + "}")


CHOOSE = program("let %r = if (%c) { %a } else { %b }; add(%r, %a)")


def test_the_results_are_those_observed_in_tvm():
    assert mt.evaluate(CHOOSE, False, 1, 10) == 11
    assert lesson.before().compile(CHOOSE).run(False, 1, 10) == 20
    assert lesson.after().compile(CHOOSE).run(False, 1, 10) == 11


def test_the_starter_is_before_and_the_solution_is_the_built_in_compiler(starter, solution):
    assert str(starter(FIX)().compile(CHOOSE)) == str(lesson.before().compile(CHOOSE))
    assert str(solution(FIX)().compile(CHOOSE)) == str(mt.vm.compile(CHOOSE))


@pytest.mark.parametrize("name", lesson.check_pin.faulty)
def test_each_half_fix_fails_though_it_can_compile_a_lone_if(name):
    compiler = lesson.check_pin.faulty[name]
    lone = compiler().compile(program("if (%c) { %a } else { %b }"))
    assert [lone.run(cond, 1, 10) for cond in (True, False)] == [1, 10]
    assert not replace(lesson.check, strategy=None)(compiler).passed


@pytest.mark.parametrize(
    "edits",
    [
        (
            "self.emit(Move(result, self.compile_block(true_block)))",
            "self.compile_block(true_block)",
        ),
        ("self.code[to_end] = Goto(len(self.code))", "pass"),
        ("return result", "return cond"),
    ],
)
def test_slips_in_the_fix_fail(variant, edits):
    assert not lesson.check(variant(FIX, *edits)).passed


def test_a_fix_that_keeps_a_register_that_the_branch_allocated_passes(variant):
    thrifty = variant(
        FIX,
        "self.emit(Move(result, self.compile_block(true_block)))",
        "value = self.compile_block(true_block)\n"
        "        result = max(result, value)\n"
        "        self.emit(Move(result, value))",
    )
    assert lesson.check(thrifty).passed


def test_weak_and_malformed_pins_fail():
    assert "You catch 1 of 5" in lesson.check_pin([(CHOOSE, False, 1, 10)]).headline
    for case in (), (1, 2), (CHOOSE,):
        assert not lesson.check_pin([case]).passed


@pytest.mark.parametrize(
    "edits",
    [
        ("set(range(len(function.params)))", "set()"),
        ("get(target, set()) | filled", "get(target, filled) & filled"),
        ("may_be_filled.get(target, set()) | filled", "filled"),
        ("[] if isinstance(instruction, Goto) else [pc + 1]", "[pc + 1]"),
        (" or isinstance(instruction, Ret)", ""),
    ],
)
def test_wrong_verifiers_fail(variant, edits):
    assert not replace(lesson.check_transfer, strategy=None)(variant(TRANSFER, *edits)).passed


def test_walking_every_path_fails_but_walking_every_register_passes(answer, monkeypatch):
    source = """
        def overwrites(function):
            found, seen = set(), set()
            pending = [(0, r) for r in [None, *range(len(function.params))]]
            while pending:
                pc, filled = state = pending.pop()
                if state in seen:
                    continue
                seen.add(state)
                step = function.code[pc]
                held = {filled, getattr(step, "dst", None)}
                if filled is not None and getattr(step, "dst", None) == filled:
                    found.add(pc)
                targets = [] if isinstance(step, Goto | Ret) else [pc + 1]
                targets += [step.target] if hasattr(step, "target") else []
                pending += [(target, r) for target in targets for r in held]
            return found
    """
    assert lesson.check_transfer(answer(TRANSFER, source)).passed
    monkeypatch.setattr(lesson, "_STEPS_FOR_MANY_PATHS", 200_000)  # To spare the wait.
    forgetful = answer(TRANSFER, source.replace("seen.add(state)", "pass"))
    assert "did not finish" in lesson.check_transfer(forgetful).headline


def test_the_verifier_finds_what_the_notebook_says(solution):
    mains = [kind().compile(CHOOSE).functions["main"] for kind in (lesson.before, lesson.after)]
    assert [solution(TRANSFER)(main) for main in mains] == [[2], []]


def test_the_diff_is_that_of_before_and_after(notebooks):
    cells = "".join(cell["source"] for cell in notebooks["if_register"].cells)
    old, new = (inspect.getsource(kind.compile_if) for kind in (lesson.before, lesson.after))
    for line in re.search(r"```diff\n(.*?)```", cells, re.DOTALL)[1].splitlines():
        assert (line[1:] in old, line[1:] in new) == (line[0] != "+", line[0] != "-")


def test_only_the_faulty_compiler_on_the_false_branch_overwrites(notebooks):
    view = lesson.investigate(notebooks["if_register"].names_before(PIN)["programs"], 1, 10)
    assert "was 1" in repr(view)
    changed = [at for at in view.positions() if "[changed" in repr(view.move(**at))]
    assert {(at["mended"], at["cond"]) for at in changed} == {(False, False)}


def test_the_quiz_replies_are_true():
    bodies = [
        "let %r = if (%c) { %a } else { negative(%b) }; add(%r, %a)",
        "let %r = if (%c) { negative(%a) } else { %b }; add(%r, %a)",
        "let %r = if (%c) { %a } else { %b }; add(%a, %r)",
    ]
    results = [lesson.before().compile(program(body)).run(False, 1, 10) for body in bodies]
    assert results == [-20, 11, 20]
    quiz = lesson.predict()
    assert ["Yes," in repr(quiz.move(**at)) for at in quiz.positions()] == [False, True, False]


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (("self.code[to_end] = Goto(len(self.code))", "pass"), ("leads to no", "goto -1")),
        (("return result", "pass"), ("The VM fails", "$3 = move $1", "reads $None")),
    ],
)
def test_bytecode_that_cannot_run_is_shown(variant, edits, words):
    report = repr(lesson.check(variant(FIX, *edits)))
    assert all(each in report for each in words), report


TO_FALSE = "to_false = self.emit(GotoUnless(cond, -1))"
TRUE, FALSE = (f"self.compile_block({side}_block)" for side in ("true", "false"))


@pytest.mark.parametrize("branch", [TRUE, FALSE])
def test_a_branch_that_always_runs_fails_and_the_report_says_why(variant, branch):
    early = variant(FIX, branch, "early", TO_FALSE, f"early = {branch}; {TO_FALSE}")
    report = str(lesson.check(early))
    assert "divide" in report
    assert "the other must not" in report


@pytest.mark.parametrize(
    "body",
    [
        # It takes a branch that computes something for one that owns its result.
        """value = self.compile_block(true_block)
        result = value if len(self.code) > to_false + 1 else result
        self.emit(Move(result, value))""",
        # It keeps its register where an inner `if` changes it.
        """self.result = result
        value = self.compile_block(true_block)
        self.emit(Move(self.result, value))""",
    ],
)
def test_a_fix_that_suits_only_plain_branches_fails_on_a_fixed_case(variant, body):
    wrong = variant(FIX, f"self.emit(Move(result, {TRUE}))", body)
    assert not replace(lesson.check, strategy=None)(wrong).passed


@pytest.mark.parametrize("body", ["pass", "def compile_iff(self): pass"])
def test_deleting_the_faulty_method_is_no_fix(answer, body):
    empty = answer(FIX, f"class IfCompiler(mt.vm.Compiler):\n    {body}")
    assert "leaves all the work" in lesson.check(empty).headline


def test_a_fix_that_puts_the_false_branch_first_passes(answer):
    source = """
        class IfCompiler(mt.vm.Compiler):
            def compile_if(self, cond, true_block, false_block):
                result = self.new_register()
                self.emit(GotoUnless(cond, len(self.code) + 2))
                for block in (false_block, true_block):
                    jump = self.emit(None)
                    self.emit(Move(result, self.compile_block(block)))
                    self.code[jump] = Goto(len(self.code) + (block is false_block))
                return result
    """
    assert lesson.check(answer(FIX, source)).passed


@pytest.mark.parametrize(
    "edits",
    [
        ('hasattr(instruction, "dst")', 'getattr(instruction, "dst", None)'),
        ('hasattr(instruction, "dst")', 'type(instruction).__name__ in ("Move", "LoadConst")'),
        ('hasattr(instruction, "dst")', "not isinstance(instruction, Goto | GotoUnless)"),
        ("filled | {instruction.dst}", "filled ^ {instruction.dst}"),
        ("return faults", "return faults[:1]"),
        ("return faults", "return faults if len(function.code) < 50 else []"),
    ],
)
def test_a_verifier_that_suits_only_simple_code_fails_on_a_fixed_case(variant, edits):
    assert not replace(lesson.check_transfer, strategy=None)(variant(TRANSFER, *edits)).passed


@pytest.mark.parametrize("end", [0, -1])
def test_walking_only_some_of_the_paths_fails(answer, end):
    source = f"""
        def overwrites(function):
            found, pending = set(), [(0, set(range(len(function.params))))]
            for _ in range(5000):
                if pending:
                    pc, filled = pending.pop()
                    step = function.code[pc]
                    if hasattr(step, "dst"):
                        found |= {{pc}} if step.dst in filled else set()
                        filled = filled | {{step.dst}}
                    targets = [] if isinstance(step, Goto | Ret) else [pc + 1]
                    targets += [step.target] if hasattr(step, "target") else []
                    pending += [(target, filled) for target in targets[:: {end} or 1]]
            return found
    """
    assert "Expected:\n    [61, 62]" in str(lesson.check_transfer(answer(TRANSFER, source)))


def test_a_verifier_that_searches_afresh_for_each_pair_of_instructions_passes(answer):
    source = """
        def leads_to(code, a, b):
            falls = b == a + 1 and not isinstance(code[a], Goto | Ret)
            return falls or getattr(code[a], "target", None) == b

        def reaches(code, start, end):
            reached = [start]
            for b in range(start + 1, end + 1):
                if any([leads_to(code, a, b) for a in reached]):
                    reached.append(b)
            return end in reached

        def overwrites(function):
            code = function.code
            writes = [pc for pc, step in enumerate(code) if hasattr(step, "dst")]
            live = [pc for pc in writes if reaches(code, 0, pc)]
            order = [(a, b) for b in live for a in range(b) if reaches(code, a, b) and a in live]
            twice = {b for a, b in order if code[a].dst == code[b].dst}
            return tuple(twice | {pc for pc in live if code[pc].dst < len(function.params)})
    """
    assert lesson.check_transfer(answer(TRANSFER, source)).passed


def test_the_source_quiz_ticks_what_the_compiler_emits(right_options):
    mod = mt.parse("def @main(%x: Tensor[(?), float32]) { let %y: Tensor[(3), float32] = %x; %y }")
    check, ret = mt.vm.compile(mod, passes=[]).functions["main"].code
    assert isinstance(check, bytecode.Check)
    quiz = lesson.read_source()
    right = right_options(quiz)
    assert right == [f"They emit a check, and `%y` is in `${ret.src}`"]
