class GputimeError(Exception):
    """A failure that the user can put right: its cause, and the next step."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


class LaunchError(GputimeError):
    """The program could not be started. `status` is what a shell would exit with."""

    def __init__(self, cause: str, fix: str, status: int) -> None:
        super().__init__(cause, fix)
        self.status = status
