import pytest

from minitvm.lessons.questions import ask


def test_the_reply_that_says_yes_is_the_right_one(right_options):
    predict = ask("What is 1 + 1?", {"1": "Yesterday, perhaps.", "2": "Yes, it is.", "3": "No."})
    assert right_options(predict()) == ["2"]
    assert "Choose one" in repr(predict().panel)


@pytest.mark.parametrize("reply", ["Yes.", "No."])
def test_exactly_one_reply_must_say_yes(reply):
    with pytest.raises(ValueError, match="One reply must start"):
        ask("Which?", {"a": reply, "b": reply})
