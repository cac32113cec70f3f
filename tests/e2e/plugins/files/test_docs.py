"""docs/reference/files.md is run as written."""

from support.doc_blocks import named_rows, run_page
from support.file_tools import arguments_in

PAGE = "docs/reference/files.md"


def test_the_page_writes_edits_and_finds_a_note(home, tmp_path):
    output = run_page(PAGE, home, tmp_path / "user", {"HOME": str(tmp_path / "user")})
    assert "garden/ideas.md:1:Plant roses" in output
    assert (tmp_path / "user/notes/garden/ideas.md").read_text() == "Plant roses"


def test_the_table_has_each_tools_arguments(server):
    documented = {name: set(row[0].split(", ")) for name, row in named_rows(PAGE, "Tools").items()}
    assert documented == {name: arguments_in(tool) for name, tool in server.tools().items()}
