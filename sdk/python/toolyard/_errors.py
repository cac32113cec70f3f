"""Failures that a plugin means to report."""


class ToolError(Exception):
    """A failure with a message for the caller, and a code that it can act on, such as `NOT_FOUND`.

    Any other exception fails the call too, and its traceback goes to the operator's log.
    """

    def __init__(self, message: str, code: str = "TOOL_ERROR") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
