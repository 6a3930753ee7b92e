"""The checker: it runs a learner's answer on cases, and reports what it finds.

A lesson declares each exercise as a value in its module. Calling it on an answer gives a `Report`.

>>> from hypothesis import strategies as st
>>> def judge(candidate, numbers):
...     compare(sorted(numbers), candidate(numbers), "The order is wrong.")
>>> check = Check("sorting.fix", "sort", judge, [[1], [2, 1]], st.lists(st.integers()))
>>> check(sorted).passed
True
>>> check(lambda numbers: numbers)
✗ Not yet. The order is wrong.
Input:
    [2, 1]
Expected:
    [1, 2]
Actual:
    [2, 1]

A judge takes a candidate and one case. It returns if all is well, and otherwise fails through
`compare`, `require` or `must_raise`. It need catch nothing: exceptions, prints and endless loops
are dealt with. `agrees_with(reference)` is a judge ready made.

A `Pin` turns this round. The learner gives the cases, and the same judge tries them on the right
version and on faulty ones.

>>> faulty = {"no change": list, "reversal": lambda numbers: numbers[::-1]}
>>> check_pin = Pin("sorting.pin", "inputs", judge, sorted, faulty, kind=list[list])
>>> check_pin([[2, 1]])
✗ Not yet. You catch 1 of 2 faulty versions.
✓ Caught: no change
✗ Missed: reversal

Where the learner writes a test, the judge is `lambda version, test: test(version)`.

- `kind` says what an answer is: a function (the default), `type[mt.ExprMutator]` for a subclass,
  `list[mt.Function]` for a list of inputs, or any class or union for an instance.
- Fixed cases go from small to large. Given as a dict, each has a name that the report shows.
  The starter and each likely slip must fail on one of them: random cases are only a net.
- `minitvm.debug.programs(...)` is a strategy for well-typed programs.
- `steps` is the budget for one case. A `Check` charges it only while the answer's code runs, and
  its judge has 50 million steps besides. In a `Pin`, all that the learner's input leads to counts.
- To measure work, or to stop a program that an answer returns, a judge runs that in a `Budget`.
- In a notebook, `try_out(lambda: ...)` runs a learner's code outside a check, and
  `with expect_error(mt.TypeCheckError):` shows an error that is meant to happen.
"""

from minitvm.budget import Budget
from minitvm.debug.report import Report
from minitvm.lessons.checker.attempt import expect_error, try_out
from minitvm.lessons.checker.exercise import Check, Exercise, Pin
from minitvm.lessons.checker.judging import Wrong, agrees_with, compare, must_raise, require

__all__ = [
    "Budget",
    "Check",
    "Exercise",
    "Pin",
    "Report",
    "Wrong",
    "agrees_with",
    "compare",
    "expect_error",
    "must_raise",
    "require",
    "try_out",
]
