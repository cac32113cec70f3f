from pathlib import Path

import pytest

from driver.contents import Contents, choose
from driver.report import BuildError

CODE = ["lib/words.py", "main.py"]
OTHERS = ["README.md", "app.sqlite", "credentials.json", "lib/[id].html", "lib/deep/a.json", "prod.env", "server.pem"]
NEVER = [".env", "lib/.env", "lib/home/toolyard.toml", "lib/home/keys.json", "tests/a.json", "env/pyvenv.cfg", "a.wasm"]


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for name in CODE + OTHERS + NEVER:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def chosen(table: object, sources: str = ".") -> Contents:
    return choose(Path(sources), {"tool": {"toolyard": table}}, Path("out"))


def test_only_code_goes_in_by_default() -> None:
    contents = choose(Path(), {}, Path("out"))
    assert contents == ([Path(each) for each in CODE], [], [Path(each) for each in OTHERS])
    [said] = contents.summary()
    assert said.startswith("Leaving out app.sqlite, credentials.json, ") and "[tool.toolyard]" in said


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("README.md", ["README.md"]),
        ("./lib/", ["lib/[id].html", "lib/deep/a.json"]),
        ("lib/[id].html", ["lib/[id].html"]),
        ("*.json", ["credentials.json"]),
        ("lib/**/*.json", ["lib/deep/a.json"]),
        ("*", OTHERS),
        ("**", OTHERS),
    ],
)
def test_include_takes_files_folders_and_globs(pattern: str, expected: list[str]) -> None:
    assert [path.as_posix() for path in chosen({"include": [pattern]}).data] == expected


def test_patterns_start_at_pyproject_when_the_code_is_in_a_folder() -> None:
    assert chosen({"include": ["lib/deep"]}, "lib").data == [Path("lib/deep/a.json")]
    with pytest.raises(BuildError, match="in or below the folder of main.py"):
        chosen({"include": ["server.pem"]}, "lib")


@pytest.mark.parametrize(
    "table, reason",
    [
        ({"includes": []}, "only key is `include`"),
        ({"include": "lib"}, "must be a list"),
        ({"include": [1]}, "must be a list"),
        ({"include": ["absent/*"]}, "matches nothing"),
        ({"include": [".env"]}, "not hidden"),
        ({"include": ["lib/home"]}, "Toolyard home"),
        ({"include": ["../a"]}, "not a path inside the project"),
        ({"include": ["/a"]}, "not a path inside the project"),
        ({"include": [""]}, "not a path inside the project"),
    ],
)
def test_a_wrong_include_is_refused(table: object, reason: str) -> None:
    with pytest.raises(BuildError, match=reason):
        chosen(table)
