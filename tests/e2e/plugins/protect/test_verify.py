"""Each kind of problem that verify finds in an output."""

import shutil

import pytest

from support.protected_packages import tree, write

SOURCE = "// The recipe.\nexport const brew = (): string => 'tea';\n"
FILES = {"index.ts": SOURCE, "lib/cold.cjs": "exports.cold = true; // secret\n", "notes.txt": "Serve hot."}
MAP = {"version": 3, "sources": ["index.ts"], "mappings": "AAAA"}


def problems(workspace, path):
    verdict = workspace.call("verify", path=path)
    assert verdict["valid"] == (not verdict["problems"])
    return sorted((problem["file"], problem["kind"]) for problem in verdict["problems"])


@pytest.mark.parametrize(
    ("file", "contents", "kinds"),
    [
        ("notes.txt", "Serve not.", "altered"),
        ("package.json", "{}", "altered"),
        ("index.js", "export const brew=()=>'ale'", "altered"),
        ("notes.txt", None, "missing"),
        ("package.json", None, "missing"),
        ("lib/cold.cjs", None, "missing"),
        ("lib/deep/more.js", "", "extra"),
        ("index.js", "export const = ;", "altered syntax"),
        ("index.js", "export const boil=1", "altered exports"),
        ("lib/cold.cjs", "exports.cold=exports.hot=1", "altered exports"),
        ("index.ts", SOURCE, "extra leak"),
        ("renamed.txt", SOURCE, "extra leak"),
        ("lib/cold.cjs", FILES["lib/cold.cjs"], "altered leak"),
        ("index.js.map", MAP, "extra leak"),
        ("disguised.json", MAP, "extra leak"),
        ("index.js", "export const brew=1\n//# sourceMappingURL=data:,", "altered leak"),
        (".env", "A=1", "extra leak"),
    ],
)
def test_verify_names_the_file_and_the_problem(workspace, file, contents, kinds):
    output = workspace.protect(path := workspace.package(FILES))
    if contents is None:
        (output / file).unlink()
    else:
        write(output, {file: contents})
    assert problems(workspace, path) == [(file, kind) for kind in kinds.split()]


def test_a_file_replaced_by_a_symlink_to_its_twin_is_altered(workspace):
    output = workspace.protect(path := workspace.package(FILES))
    (output / "notes.txt").unlink()
    (output / "notes.txt").symlink_to(f"../../{path}/notes.txt")
    assert problems(workspace, path) == [("notes.txt", "altered")]


def test_a_deleted_output_is_all_missing(workspace):
    output = workspace.protect(path := workspace.package(FILES))
    files = sorted(tree(output))
    shutil.rmtree(output)
    assert problems(workspace, path) == [(file, "missing") for file in files]


def test_an_older_output_is_verified_by_its_own_path(workspace):
    older = workspace.protect(path := workspace.package(FILES))
    write(workspace.root / path, {"notes.txt": "Serve cold."})
    workspace.protect(path)
    assert problems(workspace, str(older)) == []
    write(older, {"notes.txt": "Serve cold."})
    assert (problems(workspace, str(older)), problems(workspace, path)) == ([("notes.txt", "altered")], [])


def test_a_package_that_was_never_protected_is_not_found(workspace):
    assert workspace.refusal("verify", path=workspace.package())["code"] == "NOT_FOUND"
