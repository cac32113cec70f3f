"""The page on `fetch` says what the product does."""

from support.doc_blocks import blocks, named_rows, run_script

PAGE = "docs/reference/fetch.md"


def test_the_commands_work(home, origin, tmp_path):
    page = b"<h1>Guide</h1>" + b"<p>More words</p>" * 2000 + b"<p>The end</p>"
    origin.routes["/guide"] = lambda handler: handler.answer(page, **{"Content-Type": "text/html"})
    script = "\n".join(blocks(PAGE, "sh")).replace("https://docs.example.com", origin.url)
    assert "example.com" not in script
    printed = run_script(script, home, tmp_path)
    assert "# Guide" in printed and "To go on" in printed and "The end" in printed


def test_every_argument_is_documented(host):
    assert host.tools()["fetch-page"]["inputSchema"]["properties"].keys() == named_rows(PAGE, "Arguments").keys()
