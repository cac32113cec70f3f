"""docs/reference/toolbox.md is run as written."""

import json
import re

from support.doc_blocks import example, named_rows, run_page
from support.file_tools import arguments_in
from support.harness import ROOT
from support.toolbox_hosts import returned

PAGE = "docs/reference/toolbox.md"


def test_the_page_is_true_of_the_home_that_it_sets_up(home, tmp_path):
    output = run_page(PAGE, home, tmp_path / "user", {"HOME": str(tmp_path / "user")})
    assert "files-edit({" in output and "Plant tulips" in output
    assert home.settings()["plugins"]["toolbox"]["calls"] == ["files-*"]

    server = home.stdio("--only", "toolbox,files")
    assert json.loads(returned(server, example(PAGE, "js"))) == {"ideas.md": 2}
    documented = {name: set(row[0].split(", ")) for name, row in named_rows(PAGE, "Toolbox").items()}
    assert documented == {name: arguments_in(tool) for name, tool in server.tools().items()}

    sentences = re.search(r"It has the language's own (.*) It lacks (.*)", (ROOT / PAGE).read_text()).groups()
    present, absent = (re.findall(r"`(\w+)`", sentence) for sentence in sentences)
    script = f"return {json.dumps(present + absent)}.filter((name) => name in globalThis)"
    assert json.loads(returned(server, script)) == present
    assert returned(server, "return new Date(0).getTimezoneOffset()") == "0"
