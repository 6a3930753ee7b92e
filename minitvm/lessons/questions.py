"""A lesson's multiple-choice questions."""

from collections.abc import Callable, Mapping

from minitvm.views.quizzes import Quiz, quiz


def ask(question: str, replies: Mapping[str, str]) -> Callable[[], Quiz]:
    """Make the function that a notebook calls to show a quiz, with nothing chosen yet.

    `replies` maps each option to its reply. The right option is the one whose reply starts "Yes".
    """
    right = [option for option, reply in replies.items() if reply.startswith(("Yes.", "Yes,"))]
    if len(right) != 1:
        raise ValueError(f'One reply must start with "Yes", but {len(right)} do: {question}')
    return lambda: quiz(question, replies, right[0])
