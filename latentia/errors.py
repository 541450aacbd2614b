"""Every error that Latentia raises on purpose. A message names the cause, the place and the remedy."""


class LatentiaError(Exception):
    title = "The request failed"


class InputError(LatentiaError):
    """The request cannot work as it stands."""

    title = "The request is not valid"


class ModelError(InputError):
    """A fault in model text or in an expression."""

    title = "The model is not valid"

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message if line is None else f"Model line {line}: {message}")
        self.reason = message
        self.line = line


class DataError(InputError):
    """A fault in a table. `row` counts data rows from 1."""

    title = "The data are not valid"

    def __init__(self, message: str, row: int | None = None, column: str | None = None) -> None:
        place = ", ".join(f"{kind} {at}" for kind, at in (("row", row), ("column", column)) if at is not None)
        super().__init__(f"Data {place}: {message}" if place else message)
        self.reason = message
        self.row = row
        self.column = column


class LimitError(InputError):
    """The input is past a stated limit."""

    title = "The request is too large"


class NotFoundError(LatentiaError):
    title = "Not found"


class FitError(LatentiaError):
    """A fit that was worth trying gave no usable result."""

    title = "The fit failed"


class CancelledError(LatentiaError):
    title = "The job was cancelled"
