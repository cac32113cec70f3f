"""Stands in for jiter, a native JSON parser with no fallback, which the clients of OpenAI and Anthropic import."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

# A string, which may lack its end; a bracket or comma; or a run that could be a number or a word.
_TOKEN = re.compile(r'"(?:[^"\\]+|\\u[0-9a-fA-F]{4}|\\[^u])*(?P<end>")?|[\[\]{},:]|[^\s"\[\]{},:]+')
_HALF_A_PAIR = re.compile(r"(?<!\\)\\u[dD][89abAB]..$")
_CUT_ESCAPE = re.compile(r"(\\(u[0-9a-fA-F]{0,3})?)?")


def from_json(
    json_data: bytes,
    /,
    *,
    allow_inf_nan: bool = True,
    cache_mode: object = "all",
    partial_mode: bool | str = False,
) -> Any:
    """With `partial_mode`, the text may stop anywhere, and a value that is not whole is left out."""
    decode = json.JSONDecoder(parse_constant=None if allow_inf_nan else _refuse_constant).decode
    if partial_mode in (False, "off"):
        return decode(json_data.decode())
    for text in _completions(json_data.decode(errors="ignore"), partial_mode == "trailing-strings"):
        try:
            return decode(text)
        except json.JSONDecodeError:
            continue
    raise ValueError("the text is not the start of a JSON value")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not allowed")


def _completions(text: str, keeps_cut_string: bool) -> Iterator[str]:
    """The text with its brackets closed, and then the same without its last member."""
    closers, shorter = "", ""
    for token in _TOKEN.finditer(text):
        if token[0] in ("[", "{"):
            closers = ("]" if token[0] == "[" else "}") + closers
            shorter = text[: token.end()] + closers
        elif token[0] in ("]", "}"):
            closers = closers[1:]
            shorter = text[: token.end()] + closers
        elif token[0] == ",":
            shorter = text[: token.start()] + closers
        elif token[0].startswith('"') and not token["end"]:
            if keeps_cut_string and _CUT_ESCAPE.fullmatch(text, token.end()):
                yield _HALF_A_PAIR.sub("", text[: token.end()]) + f'"{closers}'
            break
    yield text + closers
    yield shorter


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"in a plugin, jiter has only `from_json`, and not `{name}`")
