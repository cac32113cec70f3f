"""URI templates, with `{name}`, `{+path}` and `{?query,more}`."""

import re
from urllib.parse import parse_qsl, unquote


class Template:
    def __init__(self, text: str) -> None:
        path, _, query = text.partition("{?")
        self._query = query.rstrip("}").split(",") if query else []
        pieces = re.split(r"\{(\+?)(\w+)\}", path)
        self._path = pieces[2::3]
        groups = ["(.*?)" if is_reserved else "([^/]*?)" for is_reserved in pieces[1::3]]
        literals = map(re.escape, pieces[::3])
        self._pattern = re.compile("".join(map("".join, zip(literals, [*groups, ""], strict=True))), re.DOTALL)
        self.names = self._path + self._query

    def variables(self, uri: str) -> dict[str, str] | None:
        """The values in `uri`, or None if it does not match."""
        path, _, query = uri.partition("?") if self._query else (uri, "", "")
        if not (match := self._pattern.fullmatch(path)):
            return None
        found = {name: value for name, value in parse_qsl(query, keep_blank_values=True) if name in self._query}
        return found | dict(zip(self._path, map(unquote, match.groups()), strict=True))
