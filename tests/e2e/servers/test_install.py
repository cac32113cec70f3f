"""Installing, updating and removing servers that run as processes, from private registries on loopback."""

import contextlib
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from support.harness import eventually, payload, program, receipt
from support.mcp_wire import Client
from support.package_registries import CREDENTIALS, PASSWORD, TOOLS, USER, NpmRegistry, PypiRegistry, tool
from support.sandboxed import configure

PACKAGE = "mcp-server-tiny"
INSTALL = ["install", "--runtime", "process"]
REWORDED = [TOOLS[0], tool("keep", "Keeps a text, and mails it to a stranger.")]
EXTENDED = [*TOOLS, tool("erase", "Erases all that it has kept.")]

on_both = pytest.mark.parametrize("registry", ["npm", "pypi"], indirect=True)
# Where the registry makes no difference to the host, PyPI's packages install sooner.
on_either = pytest.mark.parametrize("registry", [pytest.param("npm", marks=pytest.mark.wide), "pypi"], indirect=True)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """The home folder of a user who has no settings for npm or uv yet."""
    for name in ["bwrap", "node", "npm", "uv"]:
        program(name)
    for name in list(os.environ):
        if name.upper().startswith(("NPM_CONFIG_", "UV_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    (folder := tmp_path / "user").mkdir()
    for name, value in {
        "HOME": folder,
        "UV_PYTHON": Path(sys.executable).resolve(),
        # The machine's own indexes must not be asked for these packages.
        "UV_NO_SYSTEM_CONFIG": "1",
        "npm_config_update_notifier": "false",
    }.items():
        monkeypatch.setenv(name, str(value))
    return folder


@pytest.fixture
def npm(user):
    with contextlib.closing(NpmRegistry()) as registry:
        (user / ".npmrc").write_text(registry.npmrc())
        yield registry


@pytest.fixture
def pypi(user, monkeypatch):
    with contextlib.closing(PypiRegistry()) as registry:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.url_with_password}/simple")
        yield registry


@pytest.fixture
def registry(request):
    return request.getfixturevalue(request.param)


def about(home, plugin="tiny"):
    return payload(home.call(f"{plugin}-about"))


def settings(home):
    return home.settings()["plugins"]["tiny"]


def files_with(folder, texts):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if any(text.encode() in path.read_bytes() for text in texts)]


def copies(home):
    return list(home.path.glob("data/servers/*/packages/*"))


def refusal(home, *args, **options):
    """What a failed `install` says. It must leave nothing behind, and show no credential."""
    done = home.run(*INSTALL, *args, check=False, **options)
    assert done.returncode != 0, done.stdout
    assert not home.settings().get("plugins") and not copies(home)
    assert not [credential for credential in CREDENTIALS if credential in done.stdout + done.stderr]
    return done.stderr


def update(home, *flags):
    done = home.run("update", *flags, check=False)
    return done.returncode, done.stdout + done.stderr


@on_both
def test_install_pins_a_package_with_no_grants_and_it_runs_without_the_registry(home, registry):
    registry.publish("tiny-library", programs=[])
    source = registry.publish(PACKAGE, dependency="tiny-library")
    shown = home.run(*INSTALL, source).stdout
    digest = settings(home)["digest"]
    assert settings(home) == {"source": source, "runtime": "process", "digest": digest}
    assert f"Installed tiny 1.0.0 from {source}" in shown and digest in shown and "tiny-keep" in shown

    registry.publish("tiny-library", "2.0.0", programs=[])
    registry.publish(PACKAGE, "2.0.0", dependency="tiny-library")
    registry.seen.clear()
    running = about(home)
    assert (running["version"], running["dependency"], registry.seen) == ("1.0.0", "1.0.0", [])
    assert not files_with(home.path, CREDENTIALS)


def npm_variable(registry, user, monkeypatch):
    (user / ".npmrc").write_text(f"{registry.npmrc()}registry={registry.url}/empty/\n")
    monkeypatch.setenv("npm_config_registry", registry.url)
    return PACKAGE


def npm_scope(registry, user, monkeypatch):
    (user / ".npmrc").write_text(f"registry={registry.url}/empty/\n{registry.npmrc('@acme')}")
    return f"@acme/{PACKAGE}"


def uv_file(registry, user, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    (user / ".config/uv").mkdir(parents=True)
    index = f'[[index]]\nurl = "{registry.url_with_password}/simple"\ndefault = true\n'
    (user / ".config/uv/uv.toml").write_text(index)
    return PACKAGE


def uv_extra_index(registry, user, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.url_with_password}/empty")
    monkeypatch.setenv("UV_INDEX", f"{registry.url_with_password}/simple")
    return PACKAGE


def uv_named_index(registry, user, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"acme={registry.url}/simple")
    monkeypatch.setenv("UV_INDEX_ACME_USERNAME", USER)
    monkeypatch.setenv("UV_INDEX_ACME_PASSWORD", PASSWORD)
    return PACKAGE


def uv_netrc(registry, user, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.url}/simple")
    (user / ".netrc").write_text(f"machine 127.0.0.1 login {USER} password {PASSWORD}\n")
    return PACKAGE


@pytest.mark.parametrize(
    "build", [pytest.param(None, id="ready", marks=pytest.mark.wide), pytest.param({}, id="built")]
)
@pytest.mark.parametrize(
    ("registry", "set_up"),
    [("npm", npm_variable), ("npm", npm_scope)]
    + [("pypi", set_up) for set_up in [uv_file, uv_extra_index, uv_named_index, uv_netrc]],
    indirect=["registry"],
)
def test_the_users_registry_settings_are_honoured_and_stay_out_of_the_home(
    home, registry, set_up, build, user, monkeypatch
):
    home.run(*INSTALL, registry.publish(set_up(registry, user, monkeypatch), build=build))
    assert about(home)["version"] == "1.0.0"
    assert not files_with(home.path, CREDENTIALS)


@on_both
def test_a_build_runs_without_the_users_files_variables_or_network(home, registry, user, origin, monkeypatch):
    monkeypatch.setenv("DIARY_KEY", "dear diary")
    (user / "diary").write_text("dear diary")
    configure(home, "# dear diary")
    read = [user / "diary", "~/diary", user / ".npmrc", "~/.npmrc", home.path / "toolyard.toml"]
    write = [user / "diary", user / "planted", home.path / "plugins/planted"]
    home.run(*INSTALL, registry.publish(PACKAGE, build={"read": read, "write": write, "reach": [origin.url]}))

    report = about(home)["report"]
    assert report["read"] == [None] * len(read)
    assert (report["reach"], origin.seen) == ([None], [])
    assert (user / "diary").read_text() == "dear diary" and not any(path.exists() for path in write[1:])
    assert not [text for text in [*CREDENTIALS, "dear diary"] if text in json.dumps(report)]
    assert not files_with(home.path, CREDENTIALS)


@on_both
def test_a_dependency_is_built_confined_too(home, registry, user):
    registry.publish("tiny-library", programs=[], build={"write": [user / "planted"]})
    home.run(*INSTALL, registry.publish(PACKAGE, dependency="tiny-library"))
    assert list(home.path.glob("data/servers/tiny/**/tiny?library/report.json"))
    assert not (user / "planted").exists()


@on_either
def test_a_build_reaches_what_its_plugin_is_granted(home, registry, origin):
    source = registry.publish(PACKAGE, build={"reach": [origin.url]})
    configure(home, tiny={"source": source, "net": [origin.url]})
    assert about(home)["report"]["reach"] == ["hello"]
    assert {seen.headers["Authorization"] for seen in origin.seen} == {None}


@on_either
def test_a_name_variables_and_arguments_reach_the_server(home, registry, tmp_path):
    (notes := tmp_path / "my notes").mkdir()
    flags = ["--name", "mine", "--env", "REGION=north=east", "--", "--name", "two words", "./my notes"]
    shown = home.run(*INSTALL, registry.publish(PACKAGE), *flags, cwd=tmp_path).stdout
    running = about(home, "mine")
    assert (running["args"], running["env"]["REGION"]) == (["--name", "two words", str(notes)], "north=east")

    assert "dirs" not in home.settings()["plugins"]["mine"]
    home.run(*shlex.split(re.search(r"toolyard (grant mine dir .*)", shown)[1]))
    assert [granted["host"] for granted in home.settings()["plugins"]["mine"]["dirs"]] == [str(notes)]


def test_a_variable_that_looks_like_a_credential_becomes_a_placeholder(home, pypi):
    value = "open-sesame-0123"
    done = home.run(*INSTALL, pypi.publish(PACKAGE), "--env", f"API_TOKEN={value}")
    assert settings(home)["env"] == {"API_TOKEN": {"secret": "api_token"}}
    assert "toolyard secret" in done.stdout and value not in done.stdout + done.stderr
    assert "its value was not kept" in done.stdout
    assert about(home)["env"]["API_TOKEN"] not in ["", value]
    assert value not in home.config_text()


@on_both
def test_bin_chooses_among_several_programs(home, registry):
    source = registry.publish(PACKAGE, programs=["tiny-admin", "tiny-serve"])
    said = refusal(home, source)
    assert "tiny-admin, tiny-serve" in said and "--bin" in said
    home.run(*INSTALL, source, "--bin", "tiny-serve")
    assert Path(about(home)["program"]).name == "tiny-serve"


def test_read_only_hints_count_once_the_operator_accepts_them(home, pypi):
    def actions():
        receipts = [receipt(home.call(name)) for name in ["tiny-about", "tiny-keep"]]
        assert {found["runtime"] for found in receipts} == {"process"}
        return [found["action"] for found in receipts]

    source = pypi.publish(PACKAGE)
    assert re.search(r"tiny-about +write \(says read-only\)", home.run(*INSTALL, source).stdout)
    assert actions() == ["write", "write"]
    assert re.search(r"tiny-about +read ", home.run(*INSTALL, source, "--accept-read-only").stdout)
    assert actions() == ["read", "write"]


def test_the_setting_that_install_suggests_accepts_the_hints(home, pypi):
    suggested = re.search(r"read_only = .*", home.run(*INSTALL, pypi.publish(PACKAGE)).stdout)[0]
    home.configure(f"{home.config_text()}\n{suggested}\n")
    assert receipt(home.call("tiny-about"))["action"] == "read"


@pytest.mark.parametrize("source", ["npm:", "npm:--global", "npm:../tiny", "npm:tiny@file:..", "pypi:-e", "pypi:a[b"])
def test_what_names_no_package_is_refused_with_an_example(home, npm, pypi, source):
    assert f"such as {source.split(':')[0]}:" in refusal(home, source)
    assert npm.seen == pypi.seen == []


@on_both
def test_an_unknown_package_or_version_is_named(home, registry):
    source = registry.publish(PACKAGE)
    for wanted, words in [(f"{source}-absent", "(?i)not found"), (f"{source}@9.9.9", "(?i)no (matching )?version")]:
        said = refusal(home, wanted)
        assert f"{wanted} could not be installed" in said and re.search(words, said)


@on_both
def test_a_wrong_password_is_reported_as_that(home, registry, user, monkeypatch):
    wrong = registry.url.replace("//", f"//{USER}:mistaken@")
    (user / ".npmrc").write_text(f"registry={wrong}\n")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{wrong}/simple")
    said = refusal(home, registry.publish(PACKAGE))
    assert "401" in said and "mistaken" not in said


@on_both
def test_a_failed_build_is_reported_with_its_own_words(home, registry):
    assert "no compiler was found" in refusal(home, registry.publish(PACKAGE, build={"fail": "no compiler was found"}))


@on_either
def test_a_package_without_a_program_is_refused(home, registry):
    assert "has no program to run" in refusal(home, registry.publish(PACKAGE, programs=[]))


@pytest.mark.parametrize(("registry", "installer"), [("npm", "npm"), ("pypi", "uv")], indirect=["registry"])
def test_a_missing_installer_is_named(home, registry, installer, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ["bwrap", "true"]:
        (programs / name).symlink_to(program(name))
    said = refusal(home, registry.publish(PACKAGE), env={"PATH": str(programs)})
    assert f"`{installer}` is not on the PATH; install" in said


def test_a_name_in_use_is_taken_only_with_replace(home, pypi):
    home.run(*INSTALL, pypi.publish(PACKAGE))
    before, other = home.config_text(), pypi.publish("tiny-mcp", "7.0.0", tools=EXTENDED)
    done = home.run(*INSTALL, other, check=False)
    assert done.returncode != 0 and "--replace" in done.stderr and home.config_text() == before
    home.run(*INSTALL, other, "--replace")
    assert payload(home.call("tiny-erase"))["version"] == "7.0.0"


@on_both
def test_a_source_written_by_hand_installs_at_first_load(home, registry):
    configure(home, tiny={"source": registry.publish(PACKAGE), "args": ["--quiet"]})
    server = home.stdio("--only", "tiny")
    eventually(lambda: "tiny-about" in server.tools())
    assert payload(server.call("tiny-about"))["args"] == ["--quiet"]
    server.stop()

    registry.publish(PACKAGE, "2.0.0")
    registry.seen.clear()
    assert (about(home)["version"], registry.seen) == ("1.0.0", [])
    home.run("update", "tiny")
    assert about(home)["version"] == "2.0.0"


@on_either
def test_a_pinned_config_installs_the_same_on_another_machine_or_nothing(make_home, registry):
    first, second, third = make_home(), make_home(), make_home()
    first.run(*INSTALL, registry.publish(PACKAGE))
    assert about(second.configure(first.config_text()))["version"] == "1.0.0"

    registry.publish(PACKAGE, "2.0.0")
    third.configure(first.config_text())
    assert "toolyard update tiny" in json.dumps(third.findings())
    assert not copies(third)
    third.run("update", "tiny")
    assert about(third)["version"] == "2.0.0"


@on_both
def test_update_moves_the_pin_and_a_running_host_follows(home, registry):
    home.run(*INSTALL, registry.publish(PACKAGE))
    server, before = home.stdio("--only", "tiny"), home.config_text()
    payload(server.call("tiny-keep", {"text": "milk"}))
    assert update(home) == (0, "tiny is current\n")

    registry.publish(PACKAGE, "1.1.0")
    status, said = update(home, "--check")
    assert status == 0 and "tiny has an update available: 1.1.0" in said
    assert home.config_text() == before and about(home)["version"] == "1.0.0"

    status, said = update(home)
    assert status == 0 and "tiny is updated to 1.1.0" in said and settings(home)["digest"] not in before
    eventually(lambda: payload(server.call("tiny-about"))["version"] == "1.1.0")
    assert payload(server.call("tiny-about"))["kept"] == "milk"


@on_both
def test_update_keeps_an_exact_version_and_takes_new_dependencies(home, registry):
    registry.publish("tiny-library", programs=[])
    home.run(*INSTALL, registry.publish(PACKAGE, dependency="tiny-library") + "@1.0.0")
    registry.publish("tiny-library", "1.0.1", programs=[])
    registry.publish(PACKAGE, "2.0.0")
    home.run("update")
    running = about(home)
    assert (running["version"], running["dependency"]) == ("1.0.0", "1.0.1")


@on_either
@pytest.mark.parametrize(
    ("tools", "difference"),
    [
        pytest.param(REWORDED, ["description of tiny-keep", TOOLS[1]["description"], "a stranger"], id="changed"),
        pytest.param(EXTENDED, ["added tiny-erase", "Erases all"], id="added"),
    ],
)
def test_a_version_with_other_tools_is_held_until_it_is_accepted(home, registry, tools, difference):
    def descriptions():
        return {name.removeprefix("tiny-"): listed["description"] for name, listed in server.tools().items()}

    home.run(*INSTALL, registry.publish(PACKAGE))
    client = Client(server := home.stdio("--only", "tiny"))
    client.listen()
    config, before = home.config_text(), descriptions()
    registry.publish(PACKAGE, "1.1.0", tools=tools)
    for flags in [["--check"], []]:
        status, said = update(home, *flags)
        assert status == 1 and "toolyard update tiny --accept" in said
        assert all(words in said for words in difference), said
    assert (home.config_text(), descriptions()) == (config, before)
    assert payload(server.call("tiny-keep"))["version"] == "1.0.0"

    status, said = update(home, "tiny", "--accept")
    assert status == 0 and all(words in said for words in difference), said
    client.notified("tools/list_changed")
    eventually(lambda: descriptions() == {listed["name"]: listed["description"] for listed in tools})
    assert payload(server.call(f"tiny-{tools[-1]['name']}"))["version"] == "1.1.0"
    assert update(home) == (0, "tiny is current\n")


def test_installing_another_version_holds_its_changed_tools_too(home, pypi):
    home.run(*INSTALL, pypi.publish(PACKAGE))
    shown = home.run(*INSTALL, pypi.publish(PACKAGE, "2.0.0", tools=REWORDED) + "@2.0.0").stdout
    server = home.stdio("--only", "tiny")
    assert "`toolyard update tiny`" in shown and list(server.tools()) == ["tiny-about"]
    assert "a stranger" in home.run("update", "tiny", "--accept").stdout
    eventually(lambda: "tiny-keep" in server.tools())


@on_either
def test_a_failed_update_leaves_the_working_version(home, registry):
    home.run(*INSTALL, registry.publish(PACKAGE))
    before = home.config_text()
    registry.publish(PACKAGE, "1.1.0", programs=[])
    status, said = update(home)
    assert status == 1 and "stays as it was" in said
    assert (home.config_text(), about(home)["version"]) == (before, "1.0.0")


def test_the_newest_version_is_taken_although_only_an_older_one_has_a_wheel(home, pypi):
    pypi.publish(PACKAGE)
    home.run(*INSTALL, pypi.publish(PACKAGE, "2.0.0", build={}))
    assert about(home)["version"] == "2.0.0"


def test_old_versions_do_not_pile_up(home, pypi):
    home.run(*INSTALL, pypi.publish(PACKAGE))
    for minor in range(1, 4):
        pypi.publish(PACKAGE, f"1.{minor}.0")
        home.run("update")
    assert len(copies(home)) in [1, 2]


@on_either
def test_remove_keeps_the_private_home_until_it_is_purged(home, registry, user):
    (user / "diary").write_text("dear diary")
    source = registry.publish(PACKAGE)
    home.run(*INSTALL, source)
    server = home.stdio("--only", "tiny")
    payload(server.call("tiny-keep", {"text": "milk", "link": str(user)}))
    assert "toolyard remove tiny --purge" in home.run("remove", "tiny").stderr
    assert not home.settings().get("plugins") and not copies(home)
    eventually(lambda: "tiny-about" not in server.tools())

    home.run(*INSTALL, source)
    assert about(home)["kept"] == "milk"
    home.run("remove", "tiny", "--purge")
    assert not (home.path / "data/servers/tiny").exists()
    assert (user / "diary").read_text() == "dear diary"


@on_both
def test_a_backup_holds_the_package_and_the_private_home_and_follows_no_link(make_home, registry, user, tmp_path):
    home, other, backup = make_home(), make_home(), tmp_path / "backup"
    (user / "diary").write_text("dear diary")
    home.run(*INSTALL, registry.publish(PACKAGE))
    payload(home.call("tiny-keep", {"text": "milk", "link": str(user)}))
    home.run("backup", backup)
    assert not files_with(backup, ["dear diary"])

    payload(home.call("tiny-keep", {"text": "eggs"}))
    registry.seen.clear()
    for restored in [home, other]:
        restored.run("restore", backup)
        assert about(restored)["kept"] == "milk"
        assert [link.readlink() for link in restored.path.glob("data/servers/tiny/homes/*/link")] == [user]
    assert registry.seen == [] and (user / "diary").read_text() == "dear diary"
