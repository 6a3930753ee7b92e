import minitvm as mt
from minitvm import views


def test_the_source_quiz_ticks_the_program_that_becomes_one_kernel(notebooks):
    [cell] = [c["source"] for c in notebooks["workbench"].cells if "views.quiz" in c["source"]]
    setup, _, last_line = cell.rpartition("\n")
    names = {"views": views}
    exec(setup, names)
    quiz = eval(last_line, names)
    inputs = {name: mt.var(name, shape=(2, 3)) for name in "xw"}
    for at in quiz.positions():
        program = eval(at["option"].strip("`"), {**vars(mt), **inputs})
        kernels = str(mt.vm.compile(program)).count("invoke_packed")
        assert ("[good]" in str(quiz.move(**at))) == (kernels == 1)
