"""The errors that reach users as one clear line."""


class HemalumError(ValueError):
    """An input cannot be used. The message names the cause and, where there is one, the fix."""


class UsageError(HemalumError):
    """The call itself is wrong, whatever its inputs hold."""
