import _thread
import contextvars
import signal
import sys
import time

import pytest

import minitvm as mt

EVERY_KIND = mt.parse(
    "fn (%c, %x) { let %t = (%x, 1f); %0 = exp(%t.0); if (%c) { add(%0, %0) } else { @g(%x) } }"
)["main"]


class ExpToTanh(mt.ExprMutator):
    def __init__(self):  # It does not call super().__init__(), as learners often do not.
        self.calls = 0

    def visit_call(self, call):
        self.calls += 1
        call = super().visit_call(call)
        return mt.tanh(*call.args) if call.op is mt.exp else call


def chain(length):
    expr = mt.var("x")
    for _ in range(length):
        expr = mt.exp(expr)
    return expr


@pytest.mark.parametrize("kind", [mt.ExprVisitor, mt.ExprMutator])
def test_every_node_is_reached(kind):
    functor = kind()
    functor.visit(EVERY_KIND)
    assert set(functor.memo_map) == set(mt.post_order(EVERY_KIND))


def test_an_unchanged_program_is_the_same_object():
    assert mt.ExprMutator().visit(EVERY_KIND) is EVERY_KIND
    assert mt.rewrite(EVERY_KIND, lambda old, new: new) is EVERY_KIND


def test_a_shared_node_is_visited_once_and_stays_shared():
    mutator = ExpToTanh()
    result = mutator.visit(EVERY_KIND)
    assert mutator.calls == 3
    expected = mt.parse(EVERY_KIND.astext().replace("exp", "tanh"))["main"]
    assert mt.structural_equal(result, expected)
    assert result.body.body.false_branch is EVERY_KIND.body.body.false_branch


def test_a_recursive_mutator_works_at_depth_1000_and_refuses_past_its_limit():
    limit = sys.getrecursionlimit()
    assert ExpToTanh().visit(chain(1000)).op is mt.tanh
    with pytest.raises(mt.Error, match="limit of 2,000 nested visits"):
        ExpToTanh().visit(chain(5000))
    assert sys.getrecursionlimit() == limit


def test_a_method_that_calls_itself_gets_the_same_error():
    class Endless(mt.ExprMutator):
        def visit_call(self, call):
            return self.visit_call(call)

    with pytest.raises(mt.Error, match="visits its own node again"):
        Endless().visit(chain(1))


def test_visiting_a_module_says_what_to_do():
    with pytest.raises(mt.Error, match=r'mod\["main"\]'):
        mt.ExprMutator().visit(mt.parse("1"))


def test_arguments_may_be_visited_in_a_generator_down_to_the_limit():
    class Lazy(mt.ExprMutator):
        def visit_call(self, call):
            return mt.tanh(*(self.visit(arg) for arg in call.args))

    assert Lazy().visit(chain(1_990)).op is mt.tanh


def test_a_deep_visit_keeps_the_callers_context_and_raises_to_the_caller():
    setting = contextvars.ContextVar("setting")
    setting.set("outer")

    class Reader(mt.ExprVisitor):
        def visit_var(self, var):
            raise LookupError(setting.get())

    with pytest.raises(LookupError, match="outer"):
        Reader().visit(chain(1_000))


def test_an_interrupt_stops_a_loop_deep_inside_a_visit():
    class Stuck(mt.ExprVisitor):
        def visit_var(self, var):
            _thread.interrupt_main()
            while True:
                time.sleep(0.01)

    # A shell's background job starts with interrupts ignored, and would loop here for ever.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Stuck().visit(chain(1_000))
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_mutator_runs_like_any_other_pass():
    class Flip(mt.ExprMutator):
        flips = 0

        def visit_call(self, call):
            call = super().visit_call(call)
            self.flips += call.op is mt.add
            return mt.subtract(*call.args) if call.op is mt.add else call

    flip, mod = Flip(), mt.parse("def @f() { add(5, 1) } def @main() { add(@f(), 3) }")
    assert (mt.evaluate(flip(mod)), mt.evaluate(flip(mod)), flip.flips) == (1, 1, 4)
    assert mt.evaluate(Flip()(mt.const(2) + mt.const(2))) == 0
