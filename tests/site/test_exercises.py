"""Work on the exercises in Chromium, as a learner does."""

import csv

import answers
import nbformat
import pytest
from playwright.sync_api import expect
from site_driver import write_unrun_site

from minitvm.course.cli import main

PATIENCE = 90_000  # Milliseconds. The machine may be busy.
TOUR = "tour.build"
FOUNDING_LESSONS = ["dump_any_node", "visit_the_arguments", "who_owns_the_shape"]

FULL = "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }"
FORBIDDEN = "Object.defineProperty(window, 'localStorage', {get() { throw new Error() }})"

ENDLESS_VISIT = """import gc
from minitvm.budget import Budget
class Endless(mt.ExprVisitor):
    def visit_var(self, var):
        self.visit(var)
try:
    Budget(STEPS).run(Endless().visit, x)
except BaseException as error:
    print(type(error).__name__)
gc.collect()
print("freed")"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, downloads):
    return write_unrun_site(tmp_path_factory.mktemp("site"))


class Exercise:
    """An editable cell. Its lesson is opened, unless the page shows it already."""

    def __init__(self, page, id):
        address = f"{answers.NOTEBOOKS[id.partition('.')[0]].stem}.html"
        if not page.url.endswith(address):
            page.goto(address)
        self.id, self.cell = id, page.locator(f"[data-key='{id}']")
        self.editor, self.tick = self.cell.get_by_role("textbox"), self.part("passed")

    def part(self, name):
        return self.cell.locator(f"[data-part={name}]")

    def write(self, code):
        self.editor.press("ControlOrMeta+a")
        self.cell.page.keyboard.insert_text(code)

    def check(self, code=None):
        if code is not None:
            self.write(code)
        self.editor.press("Shift+Enter")
        expect(self.part("progress")).to_be_hidden(timeout=PATIENCE)
        return self.part("result").inner_text()

    def solve(self):
        assert "✓" in self.check(answers.notebook_of(self.id).solution(self.id))


def download(page, folder):
    with page.expect_download() as caught:
        page.get_by_role("button", name="Download my notebook").first.click()
    caught.value.save_as(path := folder / caught.value.suggested_filename)
    nbformat.validate(nbformat.read(path, 4))
    return path


@pytest.mark.parametrize("lesson", FOUNDING_LESSONS)
def test_from_a_wrong_answer_to_a_tick_a_reload_and_a_mark(page, tmp_path, lesson):
    cells = answers.read(lesson).cells
    ids = [cell["roles"]["answer"] for cell in cells if "answer" in cell["roles"]]
    exercises = [Exercise(page, id) for id in ids]
    for exercise in exercises:
        assert "✗ Not yet" in exercise.check()
        expect(exercise.tick).to_be_hidden()
        exercise.solve()
    page.reload()
    for exercise in exercises:
        expect(exercise.tick).to_be_visible()

    exercises[-1].part("reset").click()
    expect(exercises[-1].tick).to_be_hidden()
    download(page, tmp_path / "class" / "ann")
    assert main(["grade", str(tmp_path / "class"), "--csv", str(tmp_path / "marks.csv")]) == 0
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as file:
        results = {row["exercise"]: row["result"] for row in csv.DictReader(file)}
    assert results == dict.fromkeys(ids, "passed") | {ids[-1]: "not attempted"}
    page.goto("index.html")
    link = page.locator(f".contents a[href*={lesson}]")
    expect(link).to_contain_text(f"{len(ids) - 1} of {len(ids)}")


def test_python_is_fetched_by_the_first_check_and_is_small(page, folder, site):
    fetched = []
    page.context.on("request", lambda request: fetched.append(request.url.removeprefix(site)))
    exercise = Exercise(page, TOUR)
    exercise.write("softplus = 1")
    assert not [name for name in fetched if name.endswith((".wasm", ".zip")) or "pyodide" in name]
    fetched.clear()
    exercise.check()
    assert "pyodide.asm.wasm" in fetched
    assert sum((folder / name).stat().st_size for name in fetched) < 20e6


def test_whatever_an_answer_does_it_gets_a_report(page):
    exercise = Exercise(page, TOUR)
    for code, *parts in [
        ("print('<b>1</b>')\nsoftplus = x", "<b>1</b>", "Not yet"),
        ("a = 1\nb = a / 0", "Line 2 of your code", "ZeroDivisionError"),
        ("a = 1\nb = (", "line 2", "SyntaxError"),
        ("a = 1", "has to define softplus"),
        ("while True: pass", "Look for an endless loop"),
        ("def f(): f()\nf()", "The recursion went too deep", "Line 1 of your code"),
        ("mt.parse('1e39f')", "out of range for float32"),
        ("def f(a):\n  return sum(map(f, [a]))\nf(1)", "went too deep", "Line 2 of your code"),
    ]:
        report = exercise.check(code)
        assert all(part in report for part in parts), report
    expect(exercise.part("needs-jupyter")).to_be_hidden()
    exercise.check("mt.vm.compile(mt.exp(x), target='llvm')")
    expect(exercise.part("needs-jupyter")).to_be_visible()


def test_an_endless_visit_leaves_nothing_that_is_too_deep_to_free(page):
    exercise = Exercise(page, TOUR)
    for steps, error in ("10**6", "VisitTooDeep"), ("5_000", "OutOfSteps"):
        assert exercise.check(ENDLESS_VISIT.replace("STEPS", steps)).startswith(f"{error}\nfreed")


def test_stop_ends_what_no_budget_can(page):
    exercise = Exercise(page, TOUR)
    exercise.write("sum(range(2**31 - 1)) ** 10**12")
    exercise.part("check").click()
    expect(exercise.part("status")).to_have_text("Running…", timeout=PATIENCE)
    exercise.part("stop").click()
    expect(exercise.part("status")).to_have_text("Stopped.")
    exercise.solve()


def test_a_failed_download_can_be_tried_again(page):
    exercise = Exercise(page, TOUR)
    page.context.route("**/*.wasm", lambda route: route.abort(), times=1)
    exercise.check()
    expect(exercise.part("status")).to_contain_text("Try again")
    exercise.solve()


def test_a_later_exercise_builds_on_the_learners_own_answers(page, tmp_path):
    names = "number", "stage", "program", "write_up"
    number, stage, program, write_up = (Exercise(page, f"bug_hunt.{name}") for name in names)
    number.write("hunt = lesson.Hunt(2)")
    stage.write("diagnosis = hunt.blame('mine' + 1)")
    assert "your code for bug_hunt.stage further up the page" in program.check()
    stage.write("diagnosis = hunt.blame('softmax')")
    assert "softmax 2" in program.check("print(diagnosis.stage, hunt.number)")
    write_up.write("It was </script>.")
    text = download(page, tmp_path).read_text("utf-8")
    assert "It was </script>." in text and "hunt = lesson.Hunt(2)" in text


def test_a_line_of_ours_that_needs_machine_code_is_not_blamed_on_the_learner(page):
    exercise = Exercise(page, "schedule_a_loop.tile")
    assert exercise.check("print(a.shape)").startswith("(2000, 2000)")
    assert "further up the page that makes rows" in exercise.check("rows(a)")


def test_an_edit_takes_the_tick_away_and_reset_can_be_undone(page):
    exercise = Exercise(page, TOUR)
    exercise.solve()
    exercise.editor.press("1")
    expect(exercise.tick).to_be_hidden()
    expect(exercise.part("result")).to_be_empty()
    exercise.editor.press("Backspace")
    expect(exercise.tick).to_be_visible()
    exercise.part("reset").click()
    expect(exercise.editor).to_contain_text("Change this line")
    page.reload()
    exercise.part("undo").click()
    expect(exercise.tick).to_be_visible()
    page.reload()
    expect(exercise.part("undo")).to_be_hidden()
    expect(exercise.editor).to_contain_text("mt.log")


def test_the_keyboard_indents_and_gets_out(page):
    exercise = Exercise(page, TOUR)
    exercise.write("if x:")
    for key in "Enter", "Tab", "y", "Escape", "Tab":
        page.keyboard.press(key)
    expect(exercise.part("check")).to_be_focused()
    assert exercise.editor.inner_text() == "if x:\n        y"


def test_a_second_tab_follows_the_first_and_offers_what_it_had(page):
    first, second = Exercise(page, TOUR), Exercise(page.context.new_page(), TOUR)
    second.write("older")
    expect(first.editor).to_have_text("older")
    first.write("newer")
    expect(second.editor).to_have_text("newer")
    expect(second.part("replaced")).to_contain_text("Another tab")
    second.part("undo").click()
    expect(first.editor).to_have_text("older")


@pytest.mark.parametrize("script", [FULL, FORBIDDEN])
def test_storage_that_refuses_is_reported_and_the_work_can_be_kept(page, tmp_path, script):
    page.add_init_script(script)
    exercise = Exercise(page, TOUR)
    expect(exercise.part("unsaved")).to_be_hidden()
    exercise.write("precious = 1")
    expect(exercise.part("unsaved")).to_be_visible()
    assert "precious = 1" in download(page, tmp_path).read_text("utf-8")
    with page.expect_event("dialog") as caught:
        page.close(run_before_unload=True)
    caught.value.accept()
