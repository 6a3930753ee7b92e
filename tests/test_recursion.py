"""Endless recursion ends in a report and never in a crash, even on a small stack."""

import subprocess
import sys

import pytest

import minitvm as mt

SLIPS = """
import sys, threading
import minitvm as mt
from minitvm.lessons import try_out
from minitvm.views.recording import Recording

class Property(mt.ExprMutator):
    @property
    def values(self): return self.values
    def visit_call(self, call): return self.values

class Direct(mt.ExprMutator):
    def visit_call(self, call): return self.visit_call(call)

class Attribute(mt.ExprMutator):
    def __getattr__(self, name): return getattr(self, name)
    def visit_call(self, call): return self.anything

class Generator(mt.ExprMutator):
    def visit_call(self, call): return tuple(self.visit_call(c) for c in [call])

class Again(mt.ExprMutator):
    def visit_call(self, call): return list(map(self.visit, [call]))

def main():
    shallow = deep = mt.exp(mt.var("x"))
    for _ in range(600):
        deep = mt.Tuple([deep])
    for slip in Property, Direct, Attribute, Generator, Again:
        for program in shallow, deep:
            print(try_out(lambda: slip().visit(program)).passed)
            print(Recording(slip, program).error is None)

sys.setrecursionlimit(3_000)  # As in a Jupyter kernel.
threading.stack_size(2 * 2**20)
thread = threading.Thread(target=main)
thread.start()
thread.join()
"""


def test_every_kind_of_endless_recursion_is_reported():
    run = subprocess.run([sys.executable, "-c", SLIPS], capture_output=True, text=True)
    assert (run.returncode, run.stderr, run.stdout.split()) == (0, "", ["False"] * 20)


@pytest.mark.parametrize("base", [mt.ExprVisitor, mt.ExprMutator])
@pytest.mark.parametrize(
    "slip",
    [
        lambda self, var: self.visit(var),
        lambda self, var: self.visit_var(var),
        lambda self, var: self.visit(mt.var("new")),
        lambda self, var: type(self)().visit(var),
        lambda self, var: self.missing,
    ],
)
def test_an_error_deep_in_a_visit_has_a_short_traceback_with_the_line(base, slip):
    program = mt.var("x")
    for _ in range(500):
        program = -program
    with pytest.raises((mt.Error, AttributeError)) as caught:
        type("Slip", (base,), {"visit_var": slip})().visit(program)
    assert len(caught.traceback) < 10
    assert slip.__code__ in [entry.frame.code.raw for entry in caught.traceback]
