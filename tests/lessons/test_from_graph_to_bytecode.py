from dataclasses import replace

import pytest

import minitvm as mt
from minitvm import debug
from minitvm.lessons import from_graph_to_bytecode as lesson
from minitvm.vm.machine import Machine

ANF, LIFT, COMPILE = (f"from_graph_to_bytecode.{word}" for word in ("anf", "lift", "compile"))


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        (("subtract(%s, %x)", "subtract(%x, %s)"), "value has changed"),
        (("multiply(%e, %d)", "multiply(exp(%s), %d)"), "must be a variable"),
        (("let %d = subtract(%s,", "let %t = tanh(%x); let %d = subtract(%t,"), "four calls"),
        (("let %r =", "%r ="), "result must be a variable"),
    ],
)
def test_what_is_not_the_program_in_a_normal_form_fails(variant, edits, complaint):
    assert complaint in lesson.check_anf(variant(ANF, *edits)).headline


def test_the_pass_itself_gives_a_right_a_normal_form(starter):
    merged = mt.transform.EliminateCommonSubexpr()(starter(ANF))
    assert lesson.check_anf(mt.transform.ToANormalForm()(merged)).passed


def test_wrong_liftings_fail(variant, starter):
    calls = "@layer(@layer(%x, %k, %b), %k, %b)"
    swapped = variant(LIFT, calls, "@layer(@layer(%x, %b, %k), %k, %b)")
    inlined = variant(LIFT, calls, "add(multiply(add(multiply(%x, %k), %b), %k), %b)")
    closure = mt.transform.LambdaLift()(starter(LIFT))
    assert "value has changed" in lesson.check_lift(swapped).headline
    assert "Keep the function" in lesson.check_lift(inlined).headline
    assert "inside another" in lesson.check_lift(closure).headline


@pytest.mark.parametrize(
    "edits",
    [
        ("len(registers)\n", "len(code)\n"),
        ("dst = registers[value]", "pass"),
        ("Ret(registers[body])", "Ret(len(registers) - 1)"),
        ("in value.args)", "in value.args[::-1])"),
        ("[*code, Ret(registers[body])]", "code"),
        ("[*code, Ret(", "[*code, *code, Ret("),
        ("[*code, Ret(registers[body])]", "None"),
    ],
)
def test_wrong_compilers_fail(variant, edits):
    assert not lesson.check_compile(variant(COMPILE, *edits)).passed


def test_a_compiler_that_moves_each_alias_passes(variant):
    move = "code.append(mt.vm.bytecode.Move(dst, registers[value]))"
    assert lesson.check_compile(variant(COMPILE, "dst = registers[value]", move)).passed


def test_random_cases_keep_to_what_the_exercise_promises():
    for seed in range(30):
        body = mt.transform.ToANormalForm()(debug.random_program(seed, ["inputs"]))["main"].body
        while isinstance(body, mt.Let):
            assert isinstance(body.value, mt.Constant | mt.Var) or isinstance(body.value.op, mt.Op)
            body = body.body


def test_follow_marks_one_value_in_three_forms():
    x = mt.var("x", shape=(2,))
    half = x * mt.const(0.5)
    view = lesson.follow(mt.IRModule.from_expr(mt.exp(half) + (half - x)))
    names = ["0.5", "multiply", "exp", "subtract", "add"]
    for position, name in zip(view.positions(), names, strict=True):
        lines = repr(view.move(**position)).splitlines()
        marked = [line for line in lines if "▶" in line or "[current]" in line]
        assert [name in line for line in marked] == [True] * 3


def test_the_bytecode_has_the_calls_that_tvm_has():
    view = lesson.doubled_calls()
    for position in view.positions():
        depth, text = position["depth"], repr(view.move(**position))
        faulty, mended = text.split("With the mended one")
        assert faulty.count("invoke @double") == 2 * depth - 1
        assert mended.count("invoke @double") == depth


def test_the_quiz_has_one_right_option():
    quiz = lesson.predict()
    assert ["Yes." in repr(quiz.move(**at)) for at in quiz.positions()] == [False, False, True]


def test_a_lifted_function_must_do_the_work_but_may_have_another_name():
    params = ", ".join(f"%{name}: Tensor[(2), float32]" for name in "xkb")

    def lifted(layer, main):
        return mt.parse(f"def @layer({params}) {{ {layer} }} def @main({params}) {{ {main} }}")

    work = "add(multiply(add(multiply(%x, %k), %b), %k), %b)"
    idle = lifted("%x", f"@layer(@layer({work}, %k, %b), %k, %b)")
    renamed = lifted("add(multiply(%x, %k), %b)", "let %f = @layer; %f(%f(%x, %k, %b), %k, %b)")
    assert "Keep the function" in lesson.check_lift(idle).headline
    assert lesson.check_lift(renamed).passed


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        (("dst, value, args", "dst, value.op, args"), "whole `mt.Call`"),
        (("dst, value, args", "dst, value, value.args"), "takes registers"),
        (("Ret(registers[body])", "Ret(body)"), "takes registers"),
        (("value.data", "value"), "`.data`"),
    ],
)
def test_a_node_in_the_wrong_field_is_named(variant, edits, complaint):
    assert complaint in lesson.check_compile(variant(COMPILE, *edits)).headline


def test_a_global_for_each_operator_is_no_lifting():
    kind = "Tensor[(2), float32]"
    split = mt.parse(f"""
        def @times(%p: {kind}, %q: {kind}) {{ multiply(%p, %q) }}
        def @plus(%p: {kind}, %q: {kind}) {{ add(%p, %q) }}
        def @main(%x: {kind}, %k: {kind}, %b: {kind}) {{
          @plus(@times(@plus(@times(%x, %k), %b), %k), %b)
        }}""")
    assert "Keep the function" in lesson.check_lift(split).headline


@pytest.mark.parametrize(
    "edits",
    [
        ("len(registers)\n", "2 + len(code)\n"),
        ("in value.args)", "in value.args[:2])"),
        ("value.data", "value.data.astype('float32')"),
        ("value.data", "value.data.flat[0]"),
        ("dst, value, args", "dst, mt.Call(value.op, value.args), args"),
        ("args = tuple(", "value.args[0]; args = tuple("),
        ("args = tuple(", "args = ("),
    ],
)
def test_a_compiler_that_suits_only_the_simplest_lets_fails_on_a_fixed_case(variant, edits):
    assert not replace(lesson.check_compile, strategy=None)(variant(COMPILE, *edits)).passed


def test_a_compiler_that_knows_variables_by_name_is_told_of_the_namesakes(answer):
    source = """
        def compile_lets(function):
            registers = {param.name_hint: i for i, param in enumerate(function.params)}
            code, body = [], function.body
            while isinstance(body, mt.Let):
                value, dst = body.value, 100 + len(code)
                if isinstance(value, mt.Var):
                    code.append(mt.vm.bytecode.Move(dst, registers[value.name_hint]))
                elif isinstance(value, mt.Constant):
                    code.append(LoadConst(dst, value.data))
                else:
                    args = [registers[arg.name_hint] for arg in value.args]
                    code.append(InvokePacked(dst, value, args))
                registers[body.var.name_hint] = dst
                body = body.body
            return [*code, Ret(registers[body.name_hint])]
    """
    assert "`name_hint` a" in str(lesson.check_compile(answer(COMPILE, source)))
    assert lesson.check_compile(answer(COMPILE, source.replace(".name_hint", ""))).passed


def test_reports_show_the_arguments_and_the_bytecode(variant):
    assert "Run on:" in str(lesson.check_anf(variant(ANF, "(%s, %x)", "(%x, %s)")))
    report = str(lesson.check_compile(variant(COMPILE, "dst = registers[value]", "pass")))
    assert "Your bytecode:" in report
    assert "holds nothing" in report


def test_the_source_quiz_ticks_the_counter_that_execute_sees(notebooks, right_options):
    counters = {}

    class Spy(Machine):
        def execute(self, instruction, frame):
            counters[str(instruction)] = frame.pc
            super().execute(instruction, frame)

    magnitude = notebooks["from_graph_to_bytecode"].names_before(LIFT)["magnitude"]
    machine = Spy(mt.vm.compile(magnitude, passes=[]), [3], None)
    while machine.stack:
        machine.step()
    quiz = lesson.read_source()
    right = right_options(quiz)
    assert right == [str(counters["unless $2 goto 6"])]
