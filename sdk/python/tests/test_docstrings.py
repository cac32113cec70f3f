from typing import Annotated

import pytest

from toolyard import Context, Plugin
from toolyard.testing import Host

GOOGLE = """Finds a town.

Args:
    name (str): What it is called,
        in any language: even Latin.
    limit: At most this many.
    ctx: The context.

Returns:
    name: The best match.
"""
NUMPY = """Finds a town.

Parameters
----------
name : str
    What it is called,
    in any language: even Latin.

limit : int, optional
    At most this many.

Returns
-------
name
    The best match.
"""
SPHINX = """Finds a town.

:param str name: What it is called,
    in any language: even Latin.
:param limit: At most this many.
:type limit: int
:returns: The best match.
"""


def listed(docstring, **options):
    def find(name: str, ctx: Context, limit: Annotated[int, "How many"] = 1, near: str = ""):
        pass

    find.__doc__, plugin = docstring, Plugin()
    plugin.tool(**options)(find)
    tool = Host(plugin).tools()["find"]
    properties = tool["inputSchema"].get("properties", {})
    return tool.get("description"), [each.get("description") for each in properties.values()]


@pytest.mark.parametrize(
    "docstring, rest",
    [
        (GOOGLE, "Returns:\n    name: The best match."),
        (NUMPY, "Returns\n-------\nname\n    The best match."),
        (SPHINX, ":returns: The best match."),
    ],
)
def test_parameters_move_from_the_description_to_the_schema(docstring, rest):
    notes = ["What it is called, in any language: even Latin.", "How many", None]
    assert listed(docstring) == (f"Finds a town.\n\n{rest}", notes)


def test_a_docstring_may_start_with_its_parameters():
    assert listed("Args:\n        name: Its name.\n        near: A place.\n    ") == (
        None,
        ["Its name.", "How many", "A place."],
    )


@pytest.mark.parametrize("docstring", ["Finds.\n\nArgs:\n    None at all.", "Note: name: no.", "Finds.\n\nArgs:"])
def test_what_describes_no_parameter_stays(docstring):
    assert listed(docstring) == (docstring, [None, "How many", None])


def test_the_description_stays_whole_beside_a_given_schema():
    assert listed(GOOGLE, input_schema={"type": "object"})[0] == GOOGLE.strip()
