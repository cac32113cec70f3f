"""`files-read`: ranges, pages, encodings and images."""

import base64
import codecs

import pytest

from support.file_tools import pages, texts
from support.harness import ROOT, error

POEM = "one\ntwo\nthree\nfour"
GREETING = "Grüße 世界 🌷\nsecond\n"


@pytest.fixture
def read(server, folder):
    """Reads a file that has this content."""

    def read(content, **arguments):
        (path := folder / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return server.call("files-read", {"path": str(path), **arguments})

    return read


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, POEM),
        ({"line": 3}, "three\nfour"),
        ({"lines": 1}, "one\n"),
        ({"line": 2, "lines": 2}, "two\nthree\n"),
        ({"line": 4, "lines": 100}, "four"),
        ({"line": 3, "column": 3, "lines": 1}, "ree\n"),
        ({"line": 5}, "[The file ends at line 4.]"),
        ({"line": 10**15}, "[The file ends at line 4.]"),
        ({"line": 2, "column": 50}, "[Line 2 ends before that column.]"),
    ],
)
def test_a_range_gives_exactly_its_lines(read, arguments, expected):
    assert texts(read(POEM, **arguments)) == [expected]


def test_an_empty_file_is_said_to_be_empty(read):
    assert texts(read("")) == ["[The file is empty.]"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (GREETING.encode(), GREETING),
        (codecs.BOM_UTF8 + GREETING.encode(), GREETING),
        (codecs.BOM_UTF16_LE + GREETING.encode("utf-16-le"), GREETING),
        (codecs.BOM_UTF16_BE + GREETING.encode("utf-16-be"), GREETING),
        (b"one\r\ntwo\r\n", "one\r\ntwo\r\n"),
    ],
    ids=["utf-8", "utf-8 with a mark", "utf-16-le", "utf-16-be", "crlf"],
)
def test_text_comes_as_it_was_meant(read, content, expected):
    assert texts(read(content)) == [expected]
    assert texts(read(content, line=2)) == expected.splitlines(keepends=True)[1:]


def test_latin_1_comes_with_a_warning(read):
    shown, note = texts(read("café au lait\n".encode("latin-1")))
    assert shown == "caf\ufffd au lait\n" and "not UTF-8" in note


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        "".join(f"line {number} {'é' * (number % 40)}\r\n" for number in range(300)),
        "a🌷é世" * 900,
        "short\n" + "世" * 1500 + "\n\n" + "x" * 999 + "\n" + "y" * 1000 + "\n" + "z" * 2000 + "\nend",
    ],
    ids=["many lines", "one line", "lines about as long as a page"],
)
def test_the_pages_of_a_file_are_exactly_the_file(server, folder, content, encoding):
    (path := folder / "long").write_bytes(content.encode(encoding))
    found = pages(server, "read", path=str(path), max_bytes=1000)
    assert "".join(found) == content
    assert len(found) > 5 and max(len(page.encode()) for page in found) <= 1000


def test_a_long_file_is_cut_without_being_asked(read):
    page, note = texts(read("123456789\n" * 5000))
    assert page == "123456789\n" * 4000 and "line 4001" in note


def test_an_image_comes_as_an_image_whatever_its_name(read):
    picture = (ROOT / "docs/dashboard.png").read_bytes()
    [block] = read(picture)["content"]
    assert (block["type"], block["mimeType"], base64.b64decode(block["data"])) == ("image", "image/png", picture)


@pytest.mark.parametrize(
    ("start", "kind"),
    [(b"\xff\xd8\xff\xe0\0\x10JFIF\0", "jpeg"), (b"GIF89a\1\0\1\0", "gif"), (b"RIFF\x1a\0\0\0WEBPVP8L", "webp")],
)
def test_each_kind_of_image_is_known_by_its_first_bytes(read, start, kind):
    assert read(start)["content"][0]["mimeType"] == f"image/{kind}"


def test_what_a_model_cannot_take_is_named_and_refused(read):
    archive = error(read(b"PK\3\4" + bytes(100)))
    assert archive["code"] == "NOT_TEXT" and "104 bytes of application/zip" in archive["message"]
    assert error(read(b"\x89PNG\r\n\x1a\n" + bytes(10 << 20)))["code"] == "TOO_LARGE"


def test_a_path_that_is_no_file_is_explained(server, folder):
    assert error(server.call("files-read", {"path": folder.name}))["message"] == f"{folder.name} is a folder"
    missing = error(server.call("files-read", {"path": "nothing.txt"}))
    assert missing == {"code": "NOT_FOUND", "message": "nothing.txt does not exist"}


def test_a_misspelled_range_is_refused_and_not_ignored(read):
    refusal = error(read(POEM, offset=3))
    assert refusal["code"] == "INVALID_ARGUMENTS" and "offset" in refusal["message"]
