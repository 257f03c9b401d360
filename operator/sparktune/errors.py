"""The error that users see."""


class UserError(Exception):
    """Something that the user can put right. `reason` is a fixed name; the message gives the remedy."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message
