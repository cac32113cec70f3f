"""What a plugin can tell of why the host refused a request. `wasi:http` gives no reason."""

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class Calling:
    """Notes the kind of call that is being served, for the length of a `with` block."""

    is_read_only = False

    def __init__(self, *, read_only: bool) -> None:
        self._read_only = read_only

    def __enter__(self) -> None:
        Calling.is_read_only = self._read_only

    def __exit__(self, *_: object) -> None:
        Calling.is_read_only = False


def explain(method: str) -> str:
    refused = "the host refused it"
    if not Calling.is_read_only or method in SAFE_METHODS:
        return refused
    # The plugin cannot see its grants, so this states the rule and does not claim that it was the cause.
    rule = "can send a POST only if the operator sets `post_reads`" if method == "POST" else f"cannot send a {method}"
    return f"{refused}; this call is read-only, and so {rule}"
