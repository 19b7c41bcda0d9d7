"""The exercises, as a lesson uses them. docs/exercises.md is the reference."""

import operator
from collections import Counter
from typing import Any

from softmax_lab.backends.apis import language
from softmax_lab.display.progress import ipython
from softmax_lab.display.tables import Markdown
from softmax_lab.exercises import climbing, judge, library, progress
from softmax_lab.exercises.climbing import climb
from softmax_lab.exercises.library import add_folder, get, names
from softmax_lab.exercises.verdict import Failed, Verdict
from softmax_lab.own import cells

__all__ = ["Failed", "add_folder", "check", "climb", "get", "hint", "names"]
__all__ += ["solution", "summary", "task"]

_hints_asked: Counter[str] = Counter()


def _is_stub(name: str, kernel: Any) -> bool:
    return name in library.FILES and get(name).runner.untouched(kernel, get(name).stub)


# So `%%kernel` works wherever the exercises are imported, and is quiet on their stubs.
cells.stub_tests.append(_is_stub)
if (_shell := ipython()) is not None:
    cells.register(_shell)


def task(name: str) -> Markdown:
    """What the exercise asks for."""
    exercise = get(name)
    return Markdown(f"**Exercise `{name}`: {exercise.title}**\n\n{exercise.task}")


def check(name: str, answer: Any, *, strict: bool = False, seed: int = 0) -> Verdict:
    """Runs an answer on inputs chosen to break it, and records how it went.

    With `strict`, nothing is recorded, and anything but a pass raises `Failed`.
    """
    exercise = get(name)
    if not hasattr(seed, "__index__") or operator.index(seed) < 0:
        raise ValueError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    verdict = judge.judge(name, exercise, answer, operator.index(seed))
    if strict and not verdict:
        raise Failed(verdict)
    if not strict and verdict.status != "not attempted":
        try:
            progress.record(name, verdict.status)
            if verdict and exercise.rung:
                verdict.notes.append(climbing.record(name, answer))
        except OSError as error:
            cure = "To keep it, work in a folder that you can write to."
            note = f"Your progress was not saved ({error.strerror}). {cure}"
            verdict.notes.append(note)
    return verdict


def hint(name: str) -> Markdown:
    """The hints so far, and one more than last time."""
    hints = get(name).hints
    _hints_asked[name] += 1
    numbered = enumerate(hints[: _hints_asked[name]], 1)
    shown = [f"**Hint {k} of {len(hints)}.** {text}" for k, text in numbered]
    if len(shown) == len(hints):
        more = f' `exercises.solution("{name}")` shows an answer.'
        shown.append(f"That is all.{more if get(name).solution else ''}")
    return Markdown("\n\n".join(shown))


def solution(name: str) -> Markdown:
    """A worked solution, and why it is right."""
    exercise = get(name)
    if not exercise.solution:
        return Markdown(f"The solution to `{name}` is kept back, as it may be graded.")
    code = f"```{language(exercise.api)}\n{exercise.solution}\n```"
    return Markdown(f"**A solution to `{name}`**\n\n{code}\n\n{exercise.explanation}")


def summary(lesson: int | None = None) -> Markdown:
    """What is solved, in the whole course or in one lesson."""
    words = {"passed": "**solved**", "not run": "not run here", "failed": "tried"}
    states = {name: progress.best(name) for name in names(lesson)}
    solved = sum(state == "passed" for state in states.values())
    lines = [f"**{solved} of {len(states)} solved**", ""]
    lines += ["| Lesson | Exercise | State |", "|:--|:--|:--|"]
    for name, state in states.items():
        said = words.get(state, "not attempted")
        lines.append(f"| {get(name).lesson:02} | `{name}` | {said} |")
    return Markdown("\n".join(lines))
