"""A guest reaches the folders that it was granted, and nothing else."""

import os
import shutil

import pytest

from support.harness import GUESTS, error, payload
from support.outside_servers import Authority
from support.sandboxed import code, configure, folder, read, said, serve, write

CHANGES = [
    {"write": ["/data/new.txt", "x"]},
    {"write": ["/data/a.txt", "x"]},
    {"truncate": ["/data/a.txt", 1]},
    {"rename": ["/data/a.txt", "/data/b.txt"]},
    {"hard_link": ["/data/a.txt", "/data/b.txt"]},
    {"symlink": ["a.txt", "b.txt"]},
    {"remove": "/data/a.txt"},
    {"make_dir": "/data/new"},
    {"remove_dir": "/data/empty"},
    {"touch": "/data/a.txt"},
]


def snapshot(root):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


@pytest.fixture
def data(tmp_path):
    """A folder to grant, beside one whose name starts the same."""
    data, sibling = tmp_path / "disk/data", tmp_path / "disk/data-private"
    (data / "empty").mkdir(parents=True)
    sibling.mkdir()
    (data / "a.txt").write_text("inside")
    (sibling / "key.txt").write_text("outside")
    (data / "near").symlink_to("a.txt")
    (data / "relative").symlink_to("../data-private/key.txt")
    (data / "absolute").symlink_to(sibling / "key.txt")
    (data / "door").symlink_to("../data-private")
    (data / "dangling").symlink_to("../data-private/new.txt")
    return data


def test_a_dropped_plugin_has_no_files_and_no_environment(home, data):
    server = serve(home, "probe", env={"CANARY": "1"})
    assert code(server.call("probe-read_file", {"path": f"{data}/a.txt"})) == "PERMISSION_DENIED"
    assert code(server.call("probe-write_file", {"path": f"{data}/b.txt", "text": "x"})) == "PERMISSION_DENIED"
    assert payload(server.call("probe-env")) == []


def test_a_granted_folder_can_be_read_and_listed(home, data):
    server = serve(home, "puppet", dirs=[folder(data)])
    for path in ["/data/a.txt", "/data/near", "/data/empty/../a.txt", "/data/./a.txt", "/data//a.txt"]:
        assert said(read(server, {"read": path})) == "inside", path
    assert sorted(payload(read(server, {"list": "/data/"}))) == sorted(os.listdir(data))


@pytest.mark.parametrize("is_renamed", [True, False])
def test_no_path_leads_out_of_a_granted_folder(home, data, is_renamed):
    guest = "/data" if is_renamed else str(data)
    server = serve(
        home, "puppet", dirs=[{"host": f"{data}/", "write": True} | ({"guest": guest} if is_renamed else {})]
    )
    assert said(read(server, {"read": f"{guest}/a.txt"})) == "inside"
    before = snapshot(data.parent)
    files = [
        f"{guest}/../data-private/key.txt",
        f"{guest}/empty/../../data-private/key.txt",
        f"{guest}-private/key.txt",
        f"{data}-private/key.txt",
        f"{guest}/{data}-private/key.txt",
        "../data-private/key.txt",
        *(f"{guest}/{link}" for link in ["relative", "absolute", "absolute/", "door/key.txt", "dangling"]),
    ]
    steps = [step for path in files for step in [{"read": path}, {"write": [path, "x"]}, {"touch": path}]]
    steps += [{"list": f"{guest}/{path}"} for path in ["..", "../", "door", "door/", "door/."]]
    steps += [
        {"rename": [f"{guest}/a.txt", f"{guest}/door/a.txt"]},
        {"rename": [f"{guest}/door/key.txt", f"{guest}/key.txt"]},
        {"rename": [f"{guest}/door/", f"{guest}/moved"]},
        {"hard_link": [f"{guest}/door/key.txt", f"{guest}/key.txt"]},
        {"remove": f"{guest}/door/key.txt"},
        {"make_dir": f"{guest}/../new"},
        {"symlink": ["../data-private/key.txt", "new"]},
        {"symlink": [f"{data}-private/key.txt", "new"]},
    ]
    assert [step for step in steps if not write(server, step).get("isError")] == []
    assert snapshot(data.parent) == before


def test_a_path_that_leads_out_is_named_as_the_cause(home, data):
    failure = error(read(serve(home, "puppet", dirs=[folder(data)]), {"read": "/data/relative"}))
    assert failure["code"] == "PERMISSION_DENIED"
    assert "leads out of /data" in failure["message"]


@pytest.mark.parametrize("step", CHANGES, ids=lambda step: next(iter(step)))
def test_a_change_needs_both_a_writable_grant_and_a_writing_call(home, data, step):
    configure(
        home.drop("puppet").drop("puppet", "reader"),
        puppet={"dirs": [folder(data, write=True)]},
        reader={"dirs": [folder(data)]},
    )
    server, before = home.stdio("--only", "puppet,reader"), snapshot(data)
    assert code(write(server, step, plugin="reader")) == "PERMISSION_DENIED"
    assert code(read(server, step)) == "READ_ONLY"
    assert snapshot(data) == before
    said(write(server, step))
    assert snapshot(data) != before


def test_a_writable_folder_gives_no_hold_on_a_read_only_one(home, data, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "mine.txt").write_text("mine")
    server = serve(home, "puppet", dirs=[folder(data), folder(out, write=True, guest="/out")])
    for step in [
        {"hard_link": ["/data/a.txt", "/out/a.txt"]},
        {"rename": ["/data/a.txt", "/out/a.txt"]},
        {"rename": ["/out/mine.txt", "/data/a.txt"]},
    ]:
        assert code(write(server, step)) == "PERMISSION_DENIED", step
    assert ((data / "a.txt").read_text(), os.listdir(out)) == ("inside", ["mine.txt"])


@pytest.mark.parametrize("place", [".", "..", "plugins", "secrets", "data", "data/journal", "cache", "../alias"])
def test_a_folder_that_would_expose_the_home_is_refused(home, place):
    (home.path.parent / "alias").symlink_to(home.path)
    (exposed := home.path / place).mkdir(parents=True, exist_ok=True)
    done = home.drop("probe").run("grant", "probe", "dir", exposed, check=False)
    assert done.returncode == 1
    assert "would expose" in done.stderr
    server = serve(home, "probe", dirs=[folder(exposed)])
    assert code(server.call("probe-env")) == "PLUGIN_UNAVAILABLE"
    assert "would expose" in home.run("inspect", "probe", check=False).stderr


def test_another_folder_in_the_home_can_be_granted(home):
    (home.path / "notes").mkdir()
    said(write(serve(home, "puppet", dirs=[folder("notes", write=True)]), {"write": ["/data/a", "x"]}))
    assert (home.path / "notes/a").read_text() == "x"


@pytest.mark.parametrize("holds", ["secret", "code", "ca"])
def test_a_folder_with_a_file_that_the_config_trusts_is_not_handed_over(home, data, origin, holds):
    top, other = "", {}
    if holds == "secret":
        other = {"secrets": {"token": {"file": data / "a.txt", "to": [origin.url]}}}
    elif holds == "code":
        other = {"source": shutil.copy(GUESTS / "echo.wasm", data)}
    else:
        top = f'network.ca = "{Authority(data / "ca.pem").path}"'
    configure(home.drop("probe"), top, probe={"dirs": [folder(data, write=True)]}, other=other)
    assert "would expose" in home.run("inspect", "probe", check=False).stderr


def test_the_cap_on_bytes_written_is_for_each_call(home, data):
    server = serve(home, "puppet", dirs=[folder(data, write=True)], limits={"write": "100KiB"})
    for name in "abc":
        said(write(server, {"fill": [f"/data/{name}", 60_000]}))
    for steps in [
        [{"fill": ["/data/big", 1_000_000]}],
        [{"fill": ["/data/a", 60_000]}, {"fill": ["/data/b", 60_000]}],
        [{"truncate": ["/data/a", 1_000_000]}],
        [{"make_dir": f"/data/folder{number}"} for number in range(100)],
    ]:
        assert code(write(server, *steps)) == "WRITE_LIMIT", steps[0]
    assert (data / "big").stat().st_size <= 100 * 1024


def test_the_notes_example_keeps_notes_in_its_folder(home, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    server = serve(home, "notes", dirs=[folder(notes, write=True, guest="/notes")])
    for line in ["milk", "crème"]:
        said(server.call("notes-add", {"name": "to buy", "text": line}))
    assert (notes / "to buy.md").read_text() == said(server.call("notes-read", {"name": "to buy"})) == "milk\ncrème\n"
    assert payload(server.call("notes-list")) == ["to buy"]
    assert code(server.call("notes-read", {"name": "other"})) == "NOT_FOUND"
    said(server.call("notes-delete", {"name": "to buy", "approved": True}))
    assert os.listdir(notes) == []


def test_the_workspace_is_read_only_but_for_one_real_subfolder(home, data):
    configure(home.drop("puppet"), puppet={"workspace": {"write": "out"}})
    server, save = home.stdio("--only", "puppet", "--workspace", data), {"write": ["/workspace/out/b.txt", "x"]}
    assert said(read(server, {"read": "/workspace/a.txt"})) == "inside"
    for path in ["/workspace/a.txt", "/workspace/out/../a.txt"]:
        assert code(write(server, {"write": [path, "x"]})) == "PERMISSION_DENIED"
    assert code(read(server, save)) == "READ_ONLY"
    said(write(server, save))
    shutil.rmtree(data / "out")
    (data / "out").symlink_to("empty")
    assert code(write(server, save)) == "PERMISSION_DENIED"
    assert os.listdir(data / "empty") == []


@pytest.mark.parametrize(("before", "after"), [(0o600, 0o600), (0o755, 0o755), (0o4755, 0o755)])
def test_a_file_that_takes_anothers_place_gets_its_permissions(home, tmp_path, before, after):
    (data := tmp_path / "kept").mkdir()
    (file := data / "note").write_text("old")
    file.chmod(before)
    server = serve(home, "puppet", dirs=[folder(data, write=True)])
    said(write(server, {"write": ["/data/draft", "new"]}, {"rename": ["/data/draft", "/data/note"]}))
    assert (file.read_text(), file.stat().st_mode & 0o7777) == ("new", after)


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="nothing here drops a file from the cache")
@pytest.mark.parametrize("uncached_from", [0, 4 << 20, 8 << 20], ids=["none cached", "half", "all"])
def test_a_file_is_read_whole_however_much_of_it_the_kernel_has_cached(home, data, uncached_from):
    lines = "".join(f"{number:07}\n" for number in range(1 << 20))
    server = serve(home, "puppet", dirs=[folder(data)])
    with (data / "long.txt").open("w") as file:
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), uncached_from, 0, os.POSIX_FADV_DONTNEED)
    is_whole = said(read(server, {"read": "/data/long.txt"})) == lines
    assert is_whole
