"""A page is read whatever its encoding or compression, and a costly one fails alone."""

import base64
import gzip
import zlib

import brotli
import pytest
import zstandard

from support.harness import error, text

FRENCH = "Le cœur a ses raisons, et ça coûte déjà 5 € à l’été."
RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю."
JAPANESE = "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。"
CHINESE = "学而时习之，不亦说乎？有朋自远方来，不亦乐乎？"
COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstandard.compress,
}


@pytest.mark.parametrize(
    ("words", "encoding", "header", "markup"),
    [
        (FRENCH, "utf-8", "", ""),
        (FRENCH, "cp1252", "; charset=ISO-8859-1", ""),
        (FRENCH, "cp1252", "", ""),
        (FRENCH, "utf-8", "; charset=nonsense", ""),
        (FRENCH, "utf-8-sig", "; charset=ISO-8859-1", ""),
        (FRENCH, "utf-16", "", ""),
        (FRENCH, "utf-8", "", '<meta charset="utf-16">'),
        (RUSSIAN, "koi8-r", '; Charset="KOI8-R"', '<meta charset="utf-8">'),
        (RUSSIAN, "mac-cyrillic", "", "<META CHARSET=x-mac-cyrillic>"),
        (RUSSIAN, "cp1251", "", ""),
        (JAPANESE, "shift_jis", "", '<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">'),
        (JAPANESE, "euc-jp", "", ""),
        (CHINESE, "gbk", "; charset=gb2312", ""),
    ],
    ids=lambda value: value if value.isascii() else "",
)
def test_each_encoding_is_found(fetch, words, encoding, header, markup):
    assert text(fetch(f"{markup}<p>{words}</p>".encode(encoding), f"text/html{header}")) == words


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        *COMPRESSORS.items(),
        ("identity", bytes),
        ("X-GZIP", gzip.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("zstd", lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:])),
        ("gzip, br", lambda data: brotli.compress(gzip.compress(data))),
    ],
)
def test_each_compression_is_undone(fetch, site, name, compress):
    assert text(fetch(compress(f"<p>{FRENCH}</p>".encode()), headers={"Content-Encoding": name})) == FRENCH
    assert set(site.seen[-1].headers["Accept-Encoding"].split(", ")) == COMPRESSORS.keys()


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_page_that_breaks_off_is_an_error(fetch, name):
    whole = COMPRESSORS[name](str(list(range(5000))).encode())
    result = fetch(whole[: len(whole) // 2], "text/plain", headers={"Content-Encoding": name})
    assert "could not be read" in error(result)["message"]


def test_an_unknown_compression_is_named(fetch):
    assert "`compress`" in error(fetch("abc", headers={"Content-Encoding": "compress"}))["message"]


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_decompression_bomb_is_refused(fetch, name):
    failure = error(fetch(COMPRESSORS[name](bytes(40 << 20)), headers={"Content-Encoding": name}))
    assert failure["code"] == "TOO_LARGE" and "32 MiB" in failure["message"]


def test_a_bomb_larger_than_the_plugins_memory_is_never_unpacked_whole(fetch):
    bomb = gzip.compress(bytes(16 << 20)) * 128
    assert error(fetch(bomb, headers={"Content-Encoding": "gzip"}))["code"] == "TOO_LARGE"


@pytest.mark.parametrize("tag", ["<div>", "<span>", "<ul><li>", "<blockquote>", "<table><tr><td>"])
def test_deep_nesting_is_converted_or_else_refused_with_a_way_out(fetch, tag):
    assert "bottom" in text(fetch(tag * 100 + "bottom", max_bytes=2_000_000))
    failure = error(fetch(page := tag * 100_000 + "bottom"))
    assert failure["code"] == "TOO_LARGE" and "`raw`" in failure["message"], failure
    assert text(fetch(page, raw=True)).startswith(tag * 100)


@pytest.mark.parametrize("kind", ["image/png", "image/jpeg", "image/gif", "image/webp"])
def test_an_image_comes_as_an_image(fetch, kind):
    data = base64.b64encode(body := bytes(range(256))).decode()
    assert fetch(body, kind)["content"] == [{"type": "image", "data": data, "mimeType": kind}]


@pytest.mark.parametrize(
    ("body", "kind"), [(b"%PDF-1.7\n", "application/pdf"), (b"PK\3\4\0\0", "application/zip"), (b"\x7fELF\0", None)]
)
def test_what_is_not_text_is_refused(fetch, body, kind):
    failure = error(fetch(body, kind))
    assert failure["code"] == "NOT_TEXT" and f"{len(body)} bytes" in failure["message"]


@pytest.mark.parametrize("kind", ["text/plain", "text/markdown", "application/json", "application/xml"])
def test_other_text_comes_as_it_is(fetch, kind):
    assert text(fetch(body := "<b>é</b>  *a*\r\n", kind)) == body
