"""Rejections with no handler, and time zones, in a JavaScript plugin."""

import pytest

from support.harness import eventually, payload
from support.sdk_projects import BUILD_SECONDS, drop_behaviours

pytestmark = [pytest.mark.xdist_group("sdk-js"), pytest.mark.timeout(BUILD_SECONDS)]


def test_a_rejection_with_no_handler_is_logged(home, tmp_path_factory):
    drop_behaviours(home, "js", tmp_path_factory)
    home.configure("[plugins.b]\nsql = true")
    server = home.stdio("--only", "b")
    for word in ["first", "second"]:
        code = f'Promise.reject("caught").catch(() => {{}}); Promise.reject(new Error("{word}")); return 1'
        assert payload(server.call("b-evaluate", {"code": code})) == 1
        eventually(lambda word=word: f"rejected with no handler: Error: {word}" in server.log)
    assert server.log.count("rejected with no handler") == 2


@pytest.mark.parametrize("zone, loads", [("Etc/UTC", True), ("Asia/Tokyo", False)])
def test_a_plugin_loads_only_in_utc(home, tmp_path_factory, zone, loads):
    drop_behaviours(home, "js", tmp_path_factory)
    home.configure(f'[plugins.b]\nsql = true\nenv = {{ TZ = "{zone}" }}')
    called = home.run("call", "b-evaluate", '{"code": "return 1"}', check=False)
    assert (called.returncode == 0) == loads, called.stderr
    assert (f"TZ={zone}, is not supported" in called.stdout + called.stderr) != loads
