"""Reads what a docstring says of each parameter, in the styles of Google, NumPy and Sphinx."""

import re
import textwrap
from collections.abc import Iterator

_HEADING = r"(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments|Other Parameters)"
# The lines after this one that are indented further than the group `margin`, with any blank lines among them.
_DEEPER = r"(?:\n*(?P=margin)[ \t]+\S.*\n)*"
_FLAGS = re.MULTILINE

_GOOGLE = re.compile(rf"^(?P<margin> *){_HEADING}: *\n(?P<entries>{_DEEPER})", _FLAGS)
_GOOGLE_ENTRY = re.compile(rf"^(?P<margin> *)(?P<names>\*{{0,2}}\w+) *(?:\(.*?\))? *:(?P<text>.*\n{_DEEPER})", _FLAGS)
# A section runs to the next underlined heading.
_NUMPY = re.compile(rf"^{_HEADING} *\n-{{3,}} *\n(?P<entries>(?:(?!.+\n-{{3,}} *\n).*\n)*)", _FLAGS)
_NUMPY_ENTRY = re.compile(rf"^(?P<margin>)(?P<names>\*{{0,2}}\w+(?:, *\w+)*) *(?::.*)?\n(?P<text>{_DEEPER})", _FLAGS)
_SPHINX = re.compile(
    rf"^(?P<margin> *):(?P<role>param|parameter|arg|argument|key|keyword|type) (?:[^:\n]* )?(?P<names>\w+):"
    rf"(?P<text>.*\n{_DEEPER})",
    _FLAGS,
)


def split(docstring: str | None) -> tuple[str | None, dict[str, str]]:
    """The docstring without its parameters, and what it says of each. What cannot be read as a parameter stays."""
    if not docstring:
        return docstring, {}
    notes: dict[str, str] = {}

    def take_field(field: re.Match[str]) -> str:
        if field["role"] != "type":
            notes.update(_described(field))
        return ""

    def take_section(section: re.Match[str]) -> str:
        entry = _GOOGLE_ENTRY if section.re is _GOOGLE else _NUMPY_ENTRY
        for each in entry.finditer(section["entries"]):
            notes.update(_described(each))
        rest = entry.sub("", section["entries"])
        return rest if rest != section["entries"] else section[0]

    heading, _, rest = docstring.partition("\n")
    # Under a heading on the first line, `inspect.getdoc` has taken the entries' margin away.
    is_flattened = re.fullmatch(f"{_HEADING}: *", heading) and not rest.startswith(" ")
    text = f"{heading}\n{textwrap.indent(rest, '    ')}" if is_flattened else docstring
    text = _SPHINX.sub(take_field, f"{text}\n")
    text = _NUMPY.sub(take_section, _GOOGLE.sub(take_section, text))
    if not notes:
        return docstring, {}
    return re.sub(r"\n{3,}", "\n\n", text).strip() or None, notes


def _described(entry: re.Match[str]) -> Iterator[tuple[str, str]]:
    if text := " ".join(entry["text"].split()):
        for name in entry["names"].split(","):
            yield name.strip(), text
