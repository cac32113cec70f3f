"""Parts, redirects, errors and grants."""

import re

import pytest

from support.harness import error, receipt, text


def next_start(result):
    found = re.fullmatch(r"\[This is cut at .* add start: (\d+)\]", result["content"][-1]["text"])
    return found and int(found[1])


@pytest.mark.parametrize("page", ["".join(f"line {n} é\n" for n in range(200)), "✓" * 1000], ids=["lines", "one line"])
def test_the_parts_make_up_one_version_of_the_page(fetch, site, page):
    site.seen.clear()
    parts = [fetch(page, "text/plain", max_bytes=500)]
    while start := next_start(parts[-1]):
        parts.append(fetch("It has changed since.", "text/plain", max_bytes=500, start=start))
    assert "".join(map(text, parts)) == page and len(site.seen) == 1
    assert all(len(text(part).encode()) <= 500 and text(part)[-1] == page[-1] for part in parts)


def test_a_part_is_20_000_bytes_and_a_new_reading_fetches_again(fetch):
    assert next_start(fetch("a" * 30_000, "text/plain")) == 20_000
    assert text(fetch("new", "text/plain")) == "new"


def test_a_reading_may_start_anywhere_but_past_the_end(fetch):
    assert text(fetch("ab✓cd", "text/plain", start=3)) == "✓cd"
    assert "past the end, which is at 7" in error(fetch("ab✓cd", "text/plain", start=7))["message"]


def test_a_redirect_is_followed_and_links_are_relative_to_its_end(host, site):
    site.redirect("/old", "new/")
    site.routes["/new/"] = lambda handler: handler.answer(b'<a href="next">Next</a>', **{"Content-Type": "text/html"})
    result = host.call("fetch-page", {"url": f"{site.url}/old#top"})
    blocks = [block["text"] for block in result["content"]]
    assert blocks == [f"[Next]({site.url}/new/next)", f"[This is from {site.url}/new/]"]
    assert receipt(result)["action"] == "read"


def test_an_origin_needs_a_grant_even_after_a_redirect(host, site, origin):
    site.redirect("/away", origin.url)
    for url in [origin.url, f"{site.url}/away"]:
        failure = error(host.call("fetch-page", {"url": url}))
        assert failure["code"] == "PERMISSION_DENIED" and f"toolyard grant fetch net {origin.url}" in failure["message"]
    assert origin.seen == []


def test_redirects_in_a_circle_end(host, site):
    site.redirect("/circle", "/circle")
    assert "more than 10 redirects" in error(host.call("fetch-page", {"url": f"{site.url}/circle"}))["message"]


def test_a_file_is_read_neither_by_its_url_nor_by_a_redirect(host, site, tmp_path):
    (file := tmp_path / "diary.txt").write_text("tulips")
    site.redirect("/file", file.as_uri())
    for url in [file.as_uri(), f"{site.url}/file"]:
        assert "tulips" not in error(host.call("fetch-page", {"url": url}))["message"]


def test_an_error_has_the_status_and_the_start_of_the_page(fetch):
    failure = error(fetch("<h1>No such page</h1>" + "<p>More</p>" * 1000, status=404))
    assert failure["code"] == "HTTP_ERROR" and "404 Not Found: # No such page" in failure["message"]
    assert len(failure["message"]) < 1200


def test_an_empty_page_says_so(fetch):
    assert text(fetch("<script>render()</script>")) == "[The page has no text.]"
