import pytest

import minitvm as mt
from minitvm import views


def test_some_lines_are_shown_under_the_name_of_their_file():
    shown = views.source(mt.ExprMutator.visit, "Look up", "memo_map[expr]").summary()
    assert shown.splitlines() == [
        "minitvm/ir/visitor.py",
        "  if expr in self.memo_map:  # Look up,",
        "      return self.memo_map[expr]",
    ]


def test_a_piece_that_is_not_there_is_named():
    with pytest.raises(ValueError, match="holds 'no such words'"):
        views.source(mt.post_order, "no such words")
