"""The errors that a user can cause and mend."""


class FaultlabError(Exception):
    """A mistake in the input. The message names the cause and, where there is one, the remedy."""


class DivergenceError(FaultlabError):
    """A case left the range of physical values."""

    def __init__(self, message: str, case: int = 0) -> None:
        super().__init__(message)
        self.case = case
