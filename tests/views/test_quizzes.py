import pytest

from minitvm import views

OPTIONS = {"One": "Too few.", "Two": "Just so."}


def test_each_option_gets_its_reply():
    quiz = views.quiz("How many?", OPTIONS, answer="Two")
    assert quiz.widget.children[1].value is None
    replies = [quiz.move(**position).summary() for position in quiz.positions()]
    assert replies == ["Too few. [bad]", "Just so. [good]"]
    assert "Just so." in quiz.widget.children[-1].value


def test_choosing_is_not_answering():
    quiz = views.quiz("How many?", OPTIONS, answer="Two")
    quiz.move("One")
    quiz.widget.children[1].value = "Two"
    assert quiz.panel.summary() == "Choose one, and then press Answer."


def test_the_saved_form_gives_nothing_away():
    one, two = (views.quiz("How many?", OPTIONS, answer) for answer in OPTIONS)
    two.move("Two")
    assert repr(two) == "How many?\n○ One\n○ Two"
    assert one._repr_mimebundle_()[0]["image/png"] == two._repr_mimebundle_()[0]["image/png"]


def test_the_answer_is_an_option():
    with pytest.raises(ValueError, match="one of them"):
        views.quiz("How many?", OPTIONS, answer="Three")
