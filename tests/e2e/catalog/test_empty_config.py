"""An empty or vanished `toolyard.toml` never loosens a running host. `[plugins]` alone means the defaults."""

import subprocess

import pytest

from support.harness import eventually
from support.mcp_fixtures import logged
from support.sandboxed import code, said, write

ONLY = ("--only", "puppet")
STRICT = '[plugins.puppet]\napprove = "writes"\ntools = { deny = ["puppet-read"] }\n'
EMPTYINGS = {
    "removed": lambda file: file.unlink(),
    "empty": lambda file: file.write_text(""),
    "blank": lambda file: file.write_text("\ufeff \r\n\t\n"),
    "comments": lambda file: file.write_text("# Generated; do not edit.\n\n# [plugins.puppet]\n"),
}


@pytest.fixture
def config(home):
    return home.drop("puppet").configure(STRICT).path / "toolyard.toml"


@pytest.fixture
def server(home, config):
    server = home.http("--no-auth")
    assert_strict(server)
    return server


def assert_strict(server):
    assert "puppet-read" not in server.tools()
    assert code(write(server)) == "APPROVAL_REQUIRED"


def assert_defaults(server):
    assert "puppet-read" in server.tools()
    said(write(server))


def test_a_slow_command_that_writes_the_config_opens_no_door_meanwhile(config, server):
    with config.open("w") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file, text=True) as slow:
        assert_strict(server)
        logged(server, "toolyard.toml", "[plugins]")
        assert_strict(server)
        slow.communicate('[plugins.puppet]\napprove = "writes"\n')
    assert "puppet-read" in server.tools() and code(write(server)) == "APPROVAL_REQUIRED"


@pytest.mark.parametrize("emptying", EMPTYINGS)
def test_the_previous_config_stays_until_the_defaults_are_asked_for(home, config, server, emptying):
    EMPTYINGS[emptying](config)
    assert_strict(server)
    logged(server, "toolyard.toml", "[plugins]")
    assert "[plugins]" in home.run("doctor", *ONLY, check=False).stdout
    assert server.health() == 200
    assert_strict(server)

    home.configure("[plugins]\n")
    assert_defaults(server)
    eventually(lambda: "[plugins]" not in home.run("doctor", *ONLY, check=False).stdout)


def test_other_changes_to_the_home_apply_meanwhile_and_loosen_nothing(home, config, server):
    config.unlink()
    home.drop("echo")
    eventually(lambda: "echo-echo" in server.tools())
    assert_strict(server)
    said(home.call("yard-disable_server", {"server": "echo"}, "--admin"))
    eventually(lambda: "echo-echo" not in server.tools())
    assert_strict(server)


def test_the_admin_tool_that_reloads_the_config_does_not_take_an_empty_one(home, config):
    server = home.stdio(*ONLY, "--admin")
    assert_strict(server)
    config.write_text("")
    server.call("yard-reload_config")
    assert_strict(server)


@pytest.mark.parametrize("emptying", EMPTYINGS)
def test_at_the_start_it_means_the_defaults(home, config, emptying):
    EMPTYINGS[emptying](config)
    server = home.stdio(*ONLY)
    assert_defaults(server)
    assert "[plugins]" not in server.log + home.run("doctor", *ONLY, check=False).stdout


def test_a_config_with_a_mistake_leaves_the_host_healthy(home, server):
    home.configure("[plugins.puppet")
    assert_strict(server)
    assert server.health() == 200


def test_a_command_that_removes_the_last_setting_leaves_a_config_that_means_the_defaults(home, config, server):
    home.run("remove", "puppet")
    assert "[plugins]" in config.read_text().splitlines()
    eventually(lambda: "puppet-write" not in server.tools())
    home.drop("puppet")
    eventually(lambda: "puppet-write" in server.tools())
    assert_defaults(server)


def test_a_backup_is_refused_while_a_running_host_holds_settings_that_the_file_has_lost(home, tmp_path):
    server = home.drop("echo").configure('[plugins.echo]\nprefix = "x_"').stdio("--only", "echo")
    assert list(server.tools()) == ["x_echo"]
    home.configure("")
    logged(server, "empty or missing")
    done = home.run("backup", tmp_path / "backup", check=False)
    assert done.returncode == 1 and "empty or missing" in done.stderr and not (tmp_path / "backup").exists()


def test_the_first_half_of_a_config_is_not_applied_and_the_whole_is_at_once(config, server):
    with config.open("w") as file:
        print("[plugins.puppet]", file=file, flush=True)
        assert_strict(server)
        logged(server, "is still writing")
        print('approve = "writes"', file=file, flush=True)
        assert_strict(server)
    assert "puppet-read" in server.tools() and code(write(server)) == "APPROVAL_REQUIRED"
