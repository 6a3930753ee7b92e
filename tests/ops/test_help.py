import inspect
import pydoc

import minitvm as mt
from minitvm.ops.registry import OPS


def test_help_shows_an_operators_own_signature_and_words():
    page = pydoc.render_doc(mt.nn.conv2d, renderer=pydoc.plaintext)
    assert "nn.conv2d(data, weight, strides=(1, 1), " in page
    assert "Slide each filter" in page and "Methods defined here" not in page
    assert str(inspect.signature(mt.clip)) == "(a, a_min, a_max)"


def test_no_two_operators_share_their_words():
    words = [op.doc for op in OPS.values()]
    assert all(words) and len(set(words)) == len(words)


def test_a_required_attribute_may_follow_an_optional_one():
    def rule(data, *, scale: float = 1.0, shift: float):
        return data

    assert str(inspect.signature(mt.Op("mine", rule, abs))) == "(data, scale=1.0, *, shift)"
