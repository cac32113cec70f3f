"""`install` and `remove`: what they write, what they refuse, and what a pin holds a host to."""

import shutil
import subprocess

import pytest

from support.harness import GUESTS, PATIENCE, eventually, guest, payload, receipt
from support.mcp_wire import without_bundled
from support.oci_registry import add_config, copies, digest_of, pin, rebuilt, refusal, served
from support.sandboxed import code, configure, folder, read, said, write

ECHO = guest("echo")


def test_install_pins_the_manifest_and_serves_the_plugin(home, repository):
    digest = repository.publish(ECHO)
    home.configure("# Mine.\n[plugins.protect]\nenabled = false  # for now\n")
    done = home.run("install", repository.source)
    assert "echo-echo" in done.stdout and digest in done.stdout and done.stderr
    assert home.settings()["plugins"]["echo"] == {"source": repository.source, "digest": digest}
    assert "# Mine.\n[plugins.protect]\nenabled = false  # for now\n" in home.config_text()
    result = home.call("echo-echo", {"text": "hello"}, "--only", "echo")
    assert (said(result), receipt(result)["digest"]) == ("hello", digest_of(ECHO))
    assert digest in str(home.entries())


def test_a_digest_in_the_source_wins_over_the_tag(home, repository):
    first = repository.publish(ECHO)
    repository.publish(guest("word_count"))
    home.run("install", f"oci://{repository.name}@{first}", "--name", "say")
    assert (pin(home, "say"), served(home, "say")) == (first, {"say-echo"})


def test_a_digest_in_the_source_that_contradicts_the_pin_serves_neither_silently(home, repository):
    named, pinned = repository.publish(ECHO), repository.publish(guest("word_count"))
    configure(home, echo={"source": f"oci://{repository.name}@{named}", "digest": pinned})
    done = home.run("tools", "--only", "echo", check=False)
    assert "echo-" not in done.stdout and "digest" in done.stderr


def test_a_source_without_a_tag_means_latest(home, repository):
    digest = repository.publish(ECHO, tag="latest")
    home.run("install", f"oci://{repository.name}")
    assert pin(home, "echo") == digest


def test_a_file_is_copied_and_pinned(home, tmp_path):
    (original := tmp_path / "say.wasm").write_bytes(ECHO)
    home.run("install", "say.wasm", cwd=tmp_path)
    assert home.settings()["plugins"]["say"] == {"source": str(original), "digest": digest_of(ECHO)}
    original.write_bytes(guest("word_count"))
    assert served(home, "say") == {"say-echo"}
    original.unlink()
    assert served(home, "say") == {"say-echo"}


@pytest.mark.parametrize(
    "name, advice",
    [
        ("notes", ["toolyard grant notes dir", "/notes"]),
        ("github", ["toolyard grant github net api.github.com", "toolyard secret set github token"]),
    ],
)
def test_wants_are_shown_and_not_granted(home, registry, name, advice):
    (repository := registry.repository(name)).publish(guest(name))
    shown = home.run("install", repository.source).stdout
    assert [words for words in advice if words not in shown] == [], shown
    assert home.settings()["plugins"][name].keys() == {"source", "digest"}


def test_a_running_host_follows_install_and_remove(home, repository):
    repository.publish(ECHO)
    host = without_bundled(home).stdio()
    assert host.tools() == {}
    home.run("install", repository.source)
    eventually(lambda: "echo-echo" in host.tools())
    home.run("remove", "echo")
    eventually(lambda: host.tools() == {})


def test_installs_at_the_same_time_all_reach_the_config(home, repository):
    repository.publish(ECHO)
    names = {"one", "two", "three"}
    commands = [home.command("install", repository.source, "--name", name) for name in names]
    running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [each.wait(PATIENCE) for each in running] == [0, 0, 0]
    assert home.settings()["plugins"].keys() == names


def test_a_pinned_plugin_starts_without_asking_the_registry(home, repository, front):
    repository.publish(ECHO)
    home.run("install", front.source(repository))
    front.seen.clear()
    assert served(home, "echo") == {"echo-echo"} and front.seen == []
    front.cut()
    assert served(home, "echo") == {"echo-echo"}


def test_a_missing_copy_is_fetched_by_its_pin_and_not_by_its_tag(home, make_home, repository):
    digest = repository.publish(ECHO)
    home.run("install", repository.source)
    repository.publish(guest("word_count"))
    other = make_home().configure(home.config_text())
    assert said(other.call("echo-echo", {"text": "hello"}, "--only", "echo")) == "hello"
    assert pin(other, "echo") == digest and copies(other, "echo")


def test_a_missing_copy_is_fetched_once_the_registry_is_back(home, registry, repository):
    configure(home.drop("word_count"), echo={"source": repository.source, "digest": repository.publish(ECHO)})
    with registry.away():
        host = home.stdio("--admin", "--only", "echo,word_count")
        eventually(lambda: any(name.startswith("word_count-") for name in host.tools()))
        problem = eventually(lambda: payload(host.call("yard-get_server", {"server": "echo"}))["server"]["problem"])
        assert registry.host in problem
    eventually(lambda: "echo-echo" in host.tools())


def test_a_source_written_by_hand_is_pinned_at_first_load(home, repository):
    digest = repository.publish(ECHO)
    configure(home, echo={"source": repository.source})
    assert said(home.call("echo-echo", {"text": "hello"}, "--only", "echo")) == "hello"
    assert pin(home, "echo") == digest
    repository.publish(guest("word_count"))
    assert served(home, "echo") == {"echo-echo"}


@pytest.mark.parametrize("from_file", [False, True], ids=["registry", "file"])
def test_a_copy_that_was_changed_in_the_home_never_runs(home, repository, front, tmp_path, from_file):
    repository.publish(ECHO)
    original = shutil.copy(GUESTS / "echo.wasm", tmp_path / "echo.wasm")
    home.run("install", original if from_file else front.source(repository))
    front.cut()
    original.write_bytes(guest("word_count"))
    [copy] = [path for path in copies(home, "echo") if path.read_bytes() == ECHO]
    copy.write_bytes(guest("word_count"))
    assert served(home, "echo") == set()
    assert home.run("doctor", "--only", "echo", check=False, timeout=PATIENCE).returncode == 1


def test_every_file_of_a_copy_changed_to_match_still_fails_the_pin(home, repository, front):
    repository.publish(ECHO)
    home.run("install", front.source(repository))
    front.cut()
    old, new = (digest_of(each)[7:] for each in [ECHO, rebuilt(ECHO)])
    for path in copies(home, "echo"):
        data = path.read_bytes()
        changed = rebuilt(ECHO) if data == ECHO else data.replace(old.encode(), new.encode())
        path.write_bytes(changed)
        path.with_name(path.name.replace(old, new)).write_bytes(changed)
    assert served(home, "echo") == set()


def test_installing_again_repairs_a_damaged_copy(home, repository):
    repository.publish(ECHO)
    home.run("install", repository.source)
    for path in copies(home, "echo"):
        path.write_bytes(b"damaged")
    home.run("install", repository.source)
    assert served(home, "echo") == {"echo-echo"}


@pytest.mark.parametrize(
    "source, words",
    [
        ("oci://{name}:absent", "absent"),
        ("oci://{name}-absent:1", "absent"),
        ("oci://{name}@sha256:" + "0" * 64, "0000"),
        ("oci://{name}@sha256:abc", "oci://registry/name:tag"),
        ("oci://{host}/Not Valid:1", "lower case"),
        ("http://{name}:1", "oci://"),
        ("absent.wasm", "absent.wasm"),
    ],
)
def test_a_source_that_leads_nowhere_is_explained(home, repository, source, words):
    repository.publish(ECHO)
    assert words in refusal(home, "install", source.format(name=repository.name, host=repository.registry.host))


@pytest.mark.parametrize(
    "layers, options",
    [
        ([b"not WebAssembly"], {}),
        ([b"\0asm\1\0\0\0"], {}),
        ([b"\0asm\x0d\0\1\0"], {}),
        ([ECHO, rebuilt(ECHO)], {}),
        ([ECHO], {"config_type": "application/vnd.oci.image.config.v1+json", "layer_type": "application/x-tar"}),
    ],
    ids=["junk", "a core module", "a component with no tools", "two components", "a container image"],
)
def test_an_artifact_that_is_no_plugin_leaves_nothing_behind(home, repository, layers, options):
    repository.publish(*layers, **options)
    assert refusal(home, "install", repository.source)
    assert copies(home, "echo") == []


@pytest.mark.parametrize("name", ["yard", "commerce", "upstream", "../up", "a/b", ""])
def test_reserved_and_invalid_names_are_refused(home, name):
    assert name in refusal(home, "install", GUESTS / "echo.wasm", "--name", name, "--replace")
    assert not list(home.path.glob("data/**/*.wasm"))


@pytest.mark.parametrize("holder", ["another source", "a dropped file", "grants"])
def test_a_name_in_use_needs_replace(home, repository, holder):
    digest = repository.publish(ECHO)
    match holder:
        case "another source":
            home.run("install", GUESTS / "word_count.wasm", "--name", "echo")
        case "a dropped file":
            home.drop("word_count", "echo")
        case "grants":
            configure(home, echo={"net": ["api.example.com"]})
    assert "--replace" in refusal(home, "install", repository.source)
    home.run("install", repository.source, "--replace")
    assert (pin(home, "echo"), served(home, "echo")) == (digest, {"echo-echo"})


def test_another_tag_of_the_same_repository_keeps_the_settings(home, repository):
    repository.publish(ECHO)
    home.run("install", repository.source)
    home.run("grant", "echo", "net", "api.example.com")
    source, digest = f"oci://{repository.name}:2", repository.publish(rebuilt(ECHO), tag="2")
    home.run("install", source)
    assert home.settings()["plugins"]["echo"] == {"source": source, "digest": digest, "net": ["api.example.com"]}


def test_a_replacement_that_fails_leaves_the_plugin_in_place(home, repository):
    repository.publish(b"not WebAssembly")
    home.run("install", GUESTS / "echo.wasm")
    assert refusal(home, "install", repository.source, "--replace")
    assert served(home, "echo") == {"echo-echo"}


def test_a_dropped_file_does_not_displace_an_installed_plugin(home):
    home.run("install", GUESTS / "echo.wasm")
    assert served(home.drop("word_count", "echo"), "echo") == {"echo-echo"}


@pytest.mark.parametrize("purge", [False, True], ids=["kept", "purged"])
def test_remove_keeps_the_database_and_secrets_unless_told_otherwise(home, tmp_path, purge):
    def install():
        home.run("install", GUESTS / "puppet.wasm")
        home.run("grant", "puppet", "sql")
        return home.stdio("--only", "puppet")

    (granted := tmp_path / "granted").mkdir()
    (granted / "mine.txt").write_text("mine")
    host = install()
    said(write(host, {"sql": "CREATE TABLE kept (n INT)"}))
    host.stop()
    add_config(home, "dirs = [{{ host = '{host}', guest = '{guest}', write = true }}]".format(**folder(granted)))
    home.run("secret", "set", "puppet", "token", "--to", "api.example.com", input="hunter2-stored")

    home.run("remove", "puppet", *["--purge"] * purge)
    assert "puppet" not in home.settings().get("plugins", {}) and copies(home, "puppet") == []
    files = [path for path in home.path.rglob("*") if path.is_file() and "cache" not in path.parts]
    assert any(b"hunter2-stored" in path.read_bytes() for path in files) != purge
    assert (granted / "mine.txt").exists()
    result = read(install(), {"sql": "SELECT * FROM kept"})
    assert code(result).startswith("SQL") if purge else said(result) == "[]"


def test_purge_leaves_databases_that_are_not_the_plugins_own(home, tmp_path):
    plugins = {"owner": {"sql": True}, "sharer": {"sql": {"share": "owner"}}, "visitor": {"sql": tmp_path / "x.db"}}
    (tmp_path / "x.db").touch()
    for name in plugins:
        home.drop("puppet", name)
    host = configure(home, **plugins).stdio("--only", "owner")
    said(write(host, {"sql": "CREATE TABLE kept (n INT)"}, plugin="owner"))
    host.stop()
    assert "sharer" in refusal(home, "remove", "owner")
    for name in ["sharer", "visitor"]:
        home.run("remove", name, "--purge")
    assert (tmp_path / "x.db").exists()
    assert said(read(home.stdio("--only", "owner"), {"sql": "SELECT * FROM kept"}, plugin="owner")) == "[]"


def test_remove_takes_a_dropped_file_but_not_an_installed_files_original(home, tmp_path):
    original = shutil.copy(GUESTS / "echo.wasm", tmp_path / "say.wasm")
    home.drop("echo").run("install", original)
    for name in ["echo", "say"]:
        home.run("remove", name)
    assert original.exists() and not (home.path / "plugins/echo.wasm").exists()
    assert without_bundled(home, home.config_text()).stdio().tools() == {}


@pytest.mark.parametrize("name, words", [("absent", "absent"), ("commerce", "enabled = false"), ("..", "..")])
def test_remove_refuses_what_is_not_installed(home, name, words):
    assert words in refusal(home, "remove", name, "--purge")
