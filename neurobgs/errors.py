"""The error a user can put right."""


class UserError(ValueError):
    """Bad input. The message names the file, the cause and what to do; the shell exits 2."""
