"""The check of the host's layers, on small crates that break its rules."""

import subprocess
import sys

import pytest

from support.harness import ROOT

ROOT_FILE = "// The lower layer.\nmod a;\nmod b;\n// The upper layer.\nmod c;\npub use b::Thing;\n"


def check(folder, files):
    (folder / "crate/src").mkdir(parents=True)
    (folder / "crate/Cargo.toml").touch()
    for name, source in ({"lib.rs": ROOT_FILE, "a.rs": "", "b.rs": "use crate::a::Other;", "c.rs": ""} | files).items():
        (folder / "crate/src" / name).parent.mkdir(exist_ok=True)
        (folder / "crate/src" / name).write_text(source)
    return subprocess.run([sys.executable, ROOT / "tests/lint/layers.py", folder], capture_output=True, text=True)


@pytest.mark.parametrize(
    "files",
    [
        {"a.rs": "use crate::b::Thing;"},
        {"a.rs": "use crate::{a::Other, Thing};"},
        {"a.rs": "fn f() { super::b::g() }"},
        {"a/inner.rs": "use super::super::b;"},
    ],
)
def test_a_circle_fails_however_it_is_spelled(tmp_path, files):
    done = check(tmp_path, files)
    assert done.returncode == 1 and "in a circle" in done.stdout


def test_using_a_later_layer_fails(tmp_path):
    done = check(tmp_path, {"a.rs": "use crate::c;"})
    assert done.returncode == 1 and "`a` uses `c`" in done.stdout


def test_comments_strings_and_a_modules_own_parts_are_no_uses(tmp_path):
    files = {
        "a.rs": '// crate::b\nconst T: &str = "crate::b"; mod tests { use super::b; }',
        "a/inner.rs": "use super::b;",
    }
    assert check(tmp_path, files).returncode == 0
