import pytest

from minitvm.course.collecting import read_work
from minitvm.course.courses import OURS, load_course
from minitvm.course.grading import grade_all


@pytest.fixture
def grade():
    def marks_of(path, timeout=120, course=OURS):
        [marks] = grade_all([read_work(path)], timeout, load_course(course))
        return marks

    return marks_of
