"""Loading and reloading: bad files, slow plugins, edits while the host runs, and the cache."""

import pytest

from support.harness import GUESTS, eventually, guest, receipt, text
from support.mcp_fixtures import logged, marking, stage_puppet
from support.mcp_wire import Client, serve, without_bundled

EMPTY_COMPONENT = b"\0asm\x0d\0\x01\0"


def echoes(server):
    return text(server.call("echo-echo", {"text": "hi"})) == "hi"


BAD_FILES = {
    "empty": (lambda: b"", "not a WebAssembly file", "wasm32-wasip2"),
    "text": (lambda: b"<html>404</html>", "not a WebAssembly file", "wasm32-wasip2"),
    "core module": (lambda: b"\0asm\x01\0\0\0", "core WebAssembly module", "wasm32-wasip2"),
    "another world": (lambda: EMPTY_COMPONENT, "another world", "SDK"),
    "another version": (lambda: guest("echo").replace(b"@1.1.0", b"@2.0.0"), "version 2.0.0", "rebuild"),
    "unknown import": (lambda: guest("echo").replace(b"wasi:cli/", b"wasi:gui/"), "wasi:gui", "WASI 0.2"),
    "cut short": (lambda: guest("echo")[:5000], "not a valid component", "copied"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_skipped_alone_with_what_it_is_and_what_to_do(home, case):
    content, *phrases = BAD_FILES[case]
    (home.path / "plugins/bad.wasm").write_bytes(content())
    server = serve(home.drop("echo"), "stdio")
    assert echoes(server) and list(server.tools()) == ["echo-echo"]
    logged(server, "bad.wasm", "skipped", *phrases)


@pytest.mark.parametrize("stage", ["listing", "init"])
@pytest.mark.parametrize("step", ['"trap"', '"spin"', "{ sleep = 600000 }", '{ fail = ["NO", "not today"] }'])
def test_a_plugin_that_traps_or_hangs_while_loading_is_skipped_alone(home, stage, step):
    settings = f'[plugins.puppet]\nlimits.time = "1s"\nconfig.{stage} = [{step}]'
    server = serve(home.drop("echo").drop("puppet").configure(settings), "stdio")
    logged(server, "puppet", "skipped", stage)
    assert echoes(server) and list(server.tools()) == ["echo-echo"]


def test_a_slow_plugin_delays_only_its_own_calls_and_the_first_list_by_five_seconds(home):
    home.drop("echo").drop("puppet").run("tools", "--only", "echo,puppet")
    home.configure("[plugins.puppet]\nconfig.init = [{ sleep = 8000 }]")
    client = Client(serve(home, "stdio"), "2025-11-25")
    slow, listing = (
        client.start("tools/call", {"name": "puppet-read", "arguments": {"steps": []}}),
        client.start("tools/list"),
    )
    assert text(client.call("echo-echo", {"text": "hi"})) == "hi"
    assert client.unclaimed == []
    assert [listed["name"] for listed in client.answer_to(listing)["result"]["tools"]] == ["echo-echo"]
    assert not client.answer_to(slow)["result"].get("isError")
    client.notified("tools/list_changed")


def test_files_that_are_no_plugins_are_left_alone(home):
    for name in ["notes.txt", "echo.wasm.part", ".hidden.wasm"]:
        (home.path / "plugins" / name).write_bytes(guest("echo"))
    done = home.drop("echo").run("tools")
    assert done.stdout.count("-echo ") == 1 and "skipped" not in done.stderr


def test_adding_replacing_and_removing_a_file_take_effect(home):
    server = without_bundled(home).http("--no-auth")
    assert server.tools() == {}
    home.drop("echo", "kit")
    eventually(lambda: list(server.tools()) == ["kit-echo"])
    home.drop("probe", "kit")
    eventually(lambda: "kit-whoami" in server.tools())
    assert "kit-echo" not in server.tools()
    (home.path / "plugins/kit.wasm").unlink()
    eventually(lambda: server.tools() == {})


def test_a_plugins_folder_that_is_made_again_is_still_watched(home):
    server = without_bundled(home).drop("echo").stdio()
    assert echoes(server)
    (home.path / "plugins").rename(home.path / "old")
    eventually(lambda: server.tools() == {})
    (home.path / "plugins").mkdir(exist_ok=True)
    home.drop("echo")
    eventually(server.tools, 20)
    home.drop("probe")
    eventually(lambda: "probe-whoami" in server.tools(), 20)


def test_a_half_copied_file_never_displaces_a_working_plugin(home):
    server = serve(home.drop("echo"), "stdio")
    digest, new = receipt(server.call("echo-echo", {"text": ""}))["digest"], guest("probe")
    with (home.path / "plugins/echo.wasm").open("wb", buffering=0) as file:
        for start, end, problem in [(0, 0, "not a Web"), (0, 8, "another world"), (8, len(new) // 2, "not a valid")]:
            file.write(new[start:end])
            logged(server, "the working version stays", problem)
            assert receipt(server.call("echo-echo", {"text": ""}))["digest"] == digest
        file.write(new[end:])
    eventually(lambda: "echo-whoami" in server.tools())


def test_a_call_in_flight_finishes_on_the_plugin_that_it_began_on(home):
    files = stage_puppet(home)
    client = Client(serve(home, "stdio"))
    call = client.start("tools/call", marking({"sleep": 2000}))
    eventually((files / "begun").exists)
    (home.path / "plugins/puppet.wasm").unlink()
    eventually(lambda: client.result("tools/list")["tools"] == [])
    assert receipt(client.answer_to(call)["result"])["ok"] and (files / "ended").exists()


def test_config_edits_take_effect_and_a_broken_one_changes_nothing(home):
    server = serve(home.drop("echo"), "stdio")
    for settings, expected in [("enabled = false", []), ('prefix = "x_"', ["x_echo"])]:
        home.configure(f"[plugins.echo]\n{settings}")
        eventually(lambda expected=expected: list(server.tools()) == expected)
    home.configure('[plugins.echo]\nprefx = "y_"')
    logged(server, "prefx", "previous config stays")
    assert list(server.tools()) == ["x_echo"]
    home.configure("[plugins]")
    eventually(lambda: list(server.tools()) == ["echo-echo"])


def test_source_loads_a_file_from_elsewhere(home):
    home.configure(f'[plugins.far]\nsource = "{GUESTS / "echo.wasm"}"')
    assert text(home.call("far-echo", {"text": "hi"})) == "hi"


def test_compiled_code_is_cached_by_content_and_rebuilt_when_damaged(make_home):
    home = make_home(shared_cache=False).drop("echo")

    def entry_after_calling(plugin):
        assert text(home.call(f"{plugin}-echo", {"text": "hi"}, "--only", plugin)) == "hi"
        [entry] = (home.path / "cache").iterdir()
        return entry

    entry = entry_after_calling("echo")
    inode, whole = entry.stat().st_ino, entry.read_bytes()
    home.drop("echo", "copy")
    assert entry_after_calling("copy").stat().st_ino == inode
    middle = len(whole) // 2
    for damaged in [b"", whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]]:
        entry.write_bytes(damaged)
        assert entry_after_calling("echo").read_bytes() != damaged


def test_a_cache_that_cannot_be_written_only_costs_time(make_home):
    home = make_home(shared_cache=False).drop("echo")
    (home.path / "cache").write_text("a file in the folder's place")
    server = serve(home, "stdio")
    assert echoes(server)
    logged(server, "could not be cached")
