"""`task`: names the job, the tenant and the application that attempts belong to."""

import uuid
from contextlib import nullcontext

from truemeter._base.values import storable
from truemeter.attempt import new_id
from truemeter.life.flight import Labels
from truemeter.limits import MAX_NAME_LENGTH
from truemeter.wrappers.blocks import Block
from truemeter.wrappers.inside import Stack

tasks: Stack[Labels] = Stack()
_NO_LABELS = Labels()


def current_labels() -> Labels:
    """Those of the innermost task that the running code is inside."""
    return next(iter(tasks.get()), _NO_LABELS)


def label(what: str, value: object) -> str | None:
    """A caller's name for something. It is checked before any request, so that a ledger cannot refuse it after."""
    if value is None or value == "":
        return None
    return storable(what, str(value) if isinstance(value, int | uuid.UUID) else value, MAX_NAME_LENGTH)


class Task(Block[Labels, str]):
    _kind, _stack = "task", tasks

    def __init__(self, given: Labels) -> None:
        super().__init__()
        self._given = given

    def _opened(self) -> nullcontext[tuple[Labels, str]]:
        inner = self._inherited()
        task_id = inner.task_id or new_id()
        return nullcontext((inner._replace(task_id=task_id), task_id))

    def _for_later(self) -> "Task":
        return Task(self._inherited())  # from the task in which `over` is called, and not the reader's

    def _inherited(self) -> Labels:
        return Labels(*(given or outer for given, outer in zip(self._given, current_labels(), strict=True)))


def task(task_id: str | None = None, *, tenant: str | None = None, application: str | None = None) -> Task:
    """Put every attempt that starts inside under one task. `with task(...) as task_id` gives the task's id.

    It also works with `async with`, as a decorator, and through `start()` and `stop()`. For a generator, use
    `task(...).over(generator)`. What is not given is kept from an enclosing task.

    Args:
        task_id: Your name for the job. A random id by default.
        tenant: Who pays. It wins over the tenant given to `watch`.
        application: Which of your programs or features made the call. It wins likewise.

    Raises:
        InvalidInput: A name is not text of at most 255 characters, or the block spans a generator's `yield`.
    """
    return Task(Labels(label("task_id", task_id), label("tenant", tenant), label("application", application)))
