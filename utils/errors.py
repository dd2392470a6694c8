"""The error that reaches users as one short message instead of a traceback."""


class UserError(ValueError):
    """Something the user can put right. The message names the cause and the way out."""

    status = 2


class RunError(UserError):
    """A job that began well and cannot go on: a diverged loss, a full disk, a lost worker."""

    status = 1
