"""The error a user can put right."""

import re

# One slash too, which is what `Path` leaves of a URL.
_CREDENTIALS = re.compile(r"(?<=\w\w:/)(/?)\S*@")


class UserError(ValueError):
    """Bad input. The message names the file, the cause and what to do; the shell exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


def without_credentials(text: str) -> str:
    """A stream's address may be given by mistake for any path, and messages repeat paths."""
    return _CREDENTIALS.sub(r"\1", text)
