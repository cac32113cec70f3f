"""What `make dist` packs, the registry's draft entry, and the page on both."""

import json
import re
import subprocess
import sys
import zipfile

import jsonschema
import pytest
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

from support.doc_blocks import run_page
from support.harness import BINARY, GUESTS, ROOT, program

pytestmark = pytest.mark.xdist_group("release")
PAGE = "docs/releasing.md"
ENTRY = json.loads((ROOT / "docs/server.json").read_text())
LICENSES = ["LICENSE-APACHE", "LICENSE-MIT", "THIRD-PARTY-LICENSES"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="releases are packed on Linux")


def script(name, *arguments):
    return subprocess.run([sys.executable, ROOT / "release" / name, *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    done = script("dist.py", BINARY, folder := tmp_path_factory.mktemp("dist"))
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    [archive] = dist.glob("*.tar.gz")
    subprocess.run(["tar", "-xzf", archive], cwd=(folder := tmp_path_factory.mktemp("unpacked")), check=True)
    [tree] = folder.iterdir()
    return tree


@linux_only
def test_the_archive_holds_the_binary_licences_and_completions(unpacked):
    assert sorted(path.name for path in unpacked.iterdir()) == [*LICENSES, "completions", "toolyard"]
    assert subprocess.check_output([unpacked / "toolyard", "--version"], text=True).startswith("toolyard ")
    assert ["receipts" in path.read_text() for path in (unpacked / "completions").iterdir()] == [True] * 5


@linux_only
def test_the_notices_cover_what_is_linked_and_no_more(unpacked):
    notices = (unpacked / "THIRD-PARTY-LICENSES").read_text()
    named = set(re.findall(r"(?m)^([\w-]+) \d+\.\d+\.\S+ \(.*\)$", notices))
    # The host's, a bundled plugin's, and one that was published without its text.
    assert {"wasmtime", "oxc_parser", "wasmtime-wasi-http"} <= named
    assert not {"toolyard", "serde_derive", "rmcp"} & named
    assert "LLVM Exceptions to the Apache 2.0 License" in notices


@linux_only
def test_the_wheel_holds_the_binary_as_its_script(dist, unpacked):
    [path] = dist.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        files = {entry.filename.partition("/")[2]: entry for entry in wheel.infolist()}
        metadata = Metadata.from_email(wheel.read(files["METADATA"]))
        assert wheel.read(files["scripts/toolyard"]) == (unpacked / "toolyard").read_bytes()
    assert files["scripts/toolyard"].external_attr >> 16 & 0o777 == 0o755
    assert (metadata.name, metadata.license_files) == ("toolyard", LICENSES)
    assert {f"licenses/{name}" for name in LICENSES} <= set(files)


@linux_only
def test_the_wheels_tag_promises_no_older_glibc_than_the_binary_needs(dist):
    symbols = subprocess.check_output([program("objdump"), "-p", BINARY], text=True)
    needed = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    [wheel] = dist.glob("*.whl")
    [tag] = parse_wheel_filename(wheel.name)[3]
    assert int(re.fullmatch(r"py3-none-manylinux_2_(\d+)_\w+", str(tag))[1]) >= needed


@linux_only
def test_a_binary_of_another_version_is_not_packed(tmp_path):
    (stale := tmp_path / "toolyard").write_text("#!/bin/sh\necho toolyard 0.0.1\n")
    stale.chmod(0o755)
    done = script("dist.py", stale, tmp_path / "dist")
    assert (done.returncode, (tmp_path / "dist").exists()) == (1, False)
    assert "make build" in done.stderr


def test_the_main_job_that_other_systems_run_passes_here():
    done = script("main_job.py", GUESTS / "echo.wasm", BINARY)
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_each_call_of_the_training_ends_as_it_is_meant_to():
    done = script("training.py", BINARY, "1000")
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_the_page_names_every_check():
    known = re.search(r"the checks are (.*)", script("check.py", "dist", "plugin", "unheard-of").stderr)[1]
    section = (ROOT / PAGE).read_text().split("## `make release-check`")[1].split("\n## ")[0]
    assert re.findall(r"(?m)^\| `([\w-]+)` \|", section) == known.split(", ")


def test_the_pages_commands_install_completions(home, tmp_path):
    run_page(PAGE, home, tmp_path, {"HOME": str(tmp_path)})
    file = tmp_path / ".local/share/bash-completion/completions/toolyard"
    assert subprocess.check_output(["bash", "-c", 'source "$0" && complete -p toolyard', file]).endswith(b"toolyard\n")


def test_the_registry_entry_fits_the_registrys_schema(shared):
    if not (path := shared / "mcp/registry/2025-12-11.json").is_file():
        pytest.skip(f"the MCP Registry's schema is not at {path}")
    schema = json.loads(path.read_text())
    jsonschema.validate(ENTRY, schema)
    assert ENTRY["$schema"] == schema["$id"]


def test_the_registry_entry_describes_this_version_and_how_to_reach_it(home):
    assert home.run("--version").stdout.split() == ["toolyard", ENTRY["version"]]
    [remote] = ENTRY["remotes"]
    key = home.key("reader")
    headers = {header["name"]: header["value"].format(key=key) for header in remote["headers"]}
    server = home.drop("echo").http("--only", "echo")
    assert (remote["type"], remote["url"].endswith("/mcp")) == ("streamable-http", True)
    assert not server.call("echo-echo", {"text": "hi"}, headers=headers).get("isError")
