"""The one error that is shown to people as it is."""

ADVICE = "Run `octron-lab check` on the project to see how to mend it."


class UserError(Exception):
    """Something the user can put right. The message is one line that names the cause and the fix."""


class Unconfirmed(UserError):
    """A question: the use case would replace someone's work, and goes ahead if it is called with `replace=True`."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.add_note("To go ahead, pass replace=True.")
