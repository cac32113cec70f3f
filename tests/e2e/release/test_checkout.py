"""What a checkout must be like to build on every system."""

import pytest

from support.harness import ROOT, program, run_program


@pytest.mark.parametrize("crate", ["host/sandbox", "sdk/rust"])
def test_a_crates_copy_of_the_wit_is_current(crate):
    def files(folder):
        return {file.name: file.read_text() for file in folder.iterdir()}

    assert files(ROOT / crate / "wit") == files(ROOT / "wit"), "run `make wit`"


def test_the_build_needs_no_symlink_since_windows_checks_them_out_as_text():
    entries = run_program("git", "ls-files", "--stage", cwd=ROOT).stdout.splitlines()
    assert [entry for entry in entries if entry.startswith("120000") and "/LICENSE-" not in entry] == []


def test_the_workflow_passes_actionlint():
    [workflow] = ROOT.glob(".github/workflows/*.yml")
    assert run_program(program("actionlint"), workflow, cwd=ROOT).stdout == ""
