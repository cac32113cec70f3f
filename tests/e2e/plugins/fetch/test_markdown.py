"""From HTML to Markdown that a model can read, with links that it can follow."""

import html
import re

import pytest

from support.harness import text
from support.published_servers import npm_installed

NPM = "10.9.2"
ARTICLE = " ".join(["Tulips are planted in autumn."] * 50)


@pytest.mark.parametrize(
    ("page", "markdown"),
    [
        ("<title> Tea &amp; cake </title><p>Served <b>hot</b></p>", "# Tea & cake\n\nServed **hot**"),
        ("<title>Site</title><h1>Own</h1>", "# Own"),
        ("<style>a{}</style><script>b</script><p>c<!-- d --><template>e</template><svg><text>f</text></svg>", "c"),
        ("<svg><title>Icon</title></svg><p hidden>a<p>b<select><option>c</select>", "b"),
        ('<h2>Tea<a href="#tea">¶</a></h2>x<sup>2</sup> <del>old</del>', "## Tea\n\nx<sup>2</sup> ~~old~~"),
        ("<noscript><p>Shown</p></noscript>", "Shown"),
        ("<ul><li>a<ol><li>b<li>c</ol><li>d</ul>", "- a\n  1. b\n  2. c\n- d"),
        ('<pre><code class="language-c">a &lt; b;\n  *c;</code></pre>', "```c\na < b;\n  *c;\n```"),
        ("<pre>a\n  b</pre>", "```\na\n  b\n```"),
        ("<pre><div>a</div><div>b<br>c</div></pre>", "```\na\nb\nc\n```"),
        ("<pre>```\na\n```</pre>", "````\n```\na\n```\n````"),
        ("<code><b>a</b>_b</code>", "`a_b`"),
        ('<pre><code><a href="/int">int</a> a;</code></pre>', "```\nint a;\n```"),
        ("<pre><code><b>a</b>_b <i>c</i></code><button>copy</button></pre>", "```\na_b c\n```"),
        (
            '<a href="next?a=1&amp;b#c">a</a> <a href="../up (1)">b</a>',
            "[a](SITE/docs/next?a=1&b#c) [b](SITE/up%20%281%29)",
        ),
        ('<base href="/other/"><a href="next">a</a>', "[a](SITE/other/next)"),
        ('<a href="#top">a</a> <a href="javascript:go()">b</a> <a href="/c"></a>', "a b"),
        ('<a href="/big"><img src="small.png" alt="A cat"></a>', "[![A cat](SITE/docs/small.png)](SITE/big)"),
        ('<img src="data:image/png;base64,AAAA" alt="A dot">', "A dot"),
    ],
)
def test_html_becomes_this_markdown(fetch, site, page, markdown):
    assert text(fetch(page)) == markdown.replace("SITE", site.url)


@pytest.mark.parametrize("cells", ["th th td td", "td td td td", "th td th td", "td th th td", "th th th th"])
def test_a_table_keeps_each_cell_in_its_row(fetch, cells):
    page = "<table><tr><{}>a<{}>b<tr><{}>c<{}>d</table>".format(*cells.split())
    rows = [re.findall(r"\w", line) for line in text(fetch(page)).splitlines()]
    assert [row for row in rows if row] == [["a", "b"], ["c", "d"]]


def test_a_cell_that_spans_keeps_the_others_in_their_columns(fetch):
    page = "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c|d<td>e<td>f<tr><td>g<td>h<br>i</table>"
    rows = ["| a |  | b |", "| - | - | - |", r"| c\|d | e | f |", r"| c\|d | g | h<br>i |"]
    assert text(fetch(page)).splitlines() == rows


def test_a_table_that_lays_out_a_page_is_no_table(fetch):
    assert text(fetch("<table><tr><td>Menu<td><h2>Tea</h2><p>Green</table>")) == "Menu\n\n## Tea\n\nGreen"


def test_a_page_that_marks_its_main_part_loses_its_menus(fetch):
    assert text(fetch(f"<nav>Home</nav><main><p>{ARTICLE}</p></main><footer>Terms</footer>")) == ARTICLE


def test_a_streamed_page_keeps_what_its_script_would_show(fetch):
    assert ARTICLE in text(fetch(f'<main>Loading</main><div hidden id="S:0"><p>{ARTICLE}</p></div>'))


def test_html_is_known_without_a_type_and_raw_gives_it_unchanged(fetch):
    assert text(fetch(page := "\n<!doctype html><h2>Tea</h2>", None)) == "## Tea"
    assert text(fetch(page, raw=True)) == page


def test_a_real_manual_keeps_its_headings_and_its_code(fetch):
    manual = npm_installed("manual", {"npm": NPM}) / "node_modules/npm/docs/output"
    pages = sorted(manual.rglob("*.html"))
    assert len(pages) > 50
    for file in pages:
        page = file.read_text()
        markdown = text(fetch(page, max_bytes=1_000_000))
        assert len(re.findall(r"(?m)^ *### ", markdown)) == page.count("<h3"), file
        assert "font-family" not in markdown and "](../" not in markdown, file
        for code in re.findall(r"(?s)<pre><code[^>]*>(.*?)</code>", page):
            assert all(line.strip() in markdown for line in html.unescape(code).splitlines()), (file, code)
