"""docs/reference/protect.md is run as written, against a loopback host in place of the seller's."""

import os
import re

from support.doc_blocks import blocks, run_script
from support.harness import BINARY, ROOT
from support.protected_packages import PREFIX, TOKEN, write

PAGE = "docs/reference/protect.md"


def test_the_page_leads_from_source_to_a_buyer_who_runs_it(home, customer, tmp_path):
    source = {"package.json": {"name": "bulb", "version": "1.0.0"}, "index.ts": 'export const brew = () => "tea";'}
    source |= {"test/broken.js": "let = =", "README.md": f"# Bulb\n\nA token looks like {TOKEN}."}
    write(tmp_path / "work/bulb", source)
    shop = home.http("--only", "commerce", "--no-auth")
    script = "\n".join(blocks(PAGE, "sh")).replace("https://shop.example.com", shop.origin)
    env = customer.env | {"PATH": os.pathsep.join([str(BINARY.parent), customer.env["PATH"]])}
    assert run_script(script, home, tmp_path / "work", env).endswith("bulb: activated.\ntea\n")


def test_the_table_of_tools_has_each_tools_arguments(workspace):
    rows = dict(re.findall(r"^\| `(\w+)` \|([^|]*)\|", (ROOT / PAGE).read_text(), re.MULTILINE))
    for name in ["status", "analyze", "plan", "apply", "verify", "trace"]:
        schema = workspace.tools[PREFIX + name]["inputSchema"]
        listed = re.findall(r"(?:^|,) (\**)(\w+)", rows[name])
        assert {argument for _, argument in listed} == set(schema.get("properties", {}))
        assert {argument for bold, argument in listed if bold} == set(schema.get("required", []))
