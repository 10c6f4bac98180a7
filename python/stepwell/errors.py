"""What the client raises."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class StepwellError(Exception):
    """A job or a stream cannot go on. The message gives the reason."""


class InputError(StepwellError, ValueError):
    """Something that the caller gave was refused."""


def error_from(data: Mapping[str, str]) -> StepwellError:
    return (InputError if data["kind"] == "input" else StepwellError)(data["message"])


@contextmanager
def needing_export_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{what} needs {error.name}. In Stepwell's folder, run: pip install './python[export]'", name=error.name
        ) from error
