"""The exception for invalid user input, and one-line descriptions of errors."""


class InputError(ValueError):
    """Invalid input. The message is one line that names the cause; commands print it without a traceback."""


def describe_error(error: BaseException, cause: str | None = None) -> str:
    """Returns one line with the notes of `error`, after `cause` or else its own message."""
    if not cause and isinstance(error, OSError):
        cause = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    cause = cause or (str(error) if isinstance(error, InputError) else repr(error))
    return " ".join(". ".join(part.rstrip(".") for part in [cause, *getattr(error, "__notes__", [])]).splitlines())
