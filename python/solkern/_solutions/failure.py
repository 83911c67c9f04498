import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class Failure(Exception):
    """A verdict on a solution. The status is as records have it, or "refused" for bad input."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = one_line(message, 400)


def refusal(message: str) -> Failure:
    return Failure("refused", message)


def one_line(text: str, most: int) -> str:
    """Text that a table or a record can hold."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def failure_from(error: BaseException, status: str) -> Failure:
    """Also shows the traceback, on standard error."""
    traceback.print_exception(error)
    return Failure(status, f"{type(error).__name__}: {error}")


@contextmanager
def failing_as(status: str) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise failure_from(error, status) from None
