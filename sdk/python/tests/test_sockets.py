import pytest

from driver.sockets import warnings


@pytest.mark.parametrize(
    "source, fetched, expected",
    [
        ("import json\nimport redis.asyncio", None, "main.py:2 imports `redis`, which needs sockets"),
        ("def f():\n    from smtplib import SMTP", None, "main.py:2 imports `smtplib`"),
        ("import discord", "aiohttp", "the dependencies cannot reach the network through `aiohttp`"),
        (
            "import urllib.request, requests, ssl, socketserver_like\nfrom toolyard import http\nfrom . import socket",
            None,
            None,
        ),
    ],
)
def test_a_library_that_needs_sockets_is_named(tmp_path, source, fetched, expected):
    (tmp_path / "main.py").write_text(source)
    (tmp_path / "packages" / (fetched or "")).mkdir(parents=True)
    found = list(warnings(tmp_path, tmp_path / "packages"))
    assert [expected in each for each in found] == [True] if expected else not found
