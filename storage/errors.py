"""The one error that is shown to people as it is."""

ADVICE = "Run `octron-lab check` on the project to see how to mend it."


class UserError(Exception):
    """Something the user can put right. The message is one line that names the cause and the fix."""
