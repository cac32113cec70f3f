"""`toolyard.toml` is read as people write it, and a mistake in it is pointed out."""

import json

import pytest
from sandboxed import configure, said


def limits(home, **written):
    configure(home.drop("echo"), echo={"limits": written})
    return json.loads(home.run("inspect", "echo", "--json").stdout)["limits"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_config_is_read_as_editors_save_it(home, tmp_path, encoding, ending):
    (notes := tmp_path / "Mes notes d'été").mkdir()
    (notes / "à faire.txt").write_text("found")
    config = '[plugins.probe]\n# Été\ndirs = [{ host = "~/Mes notes d\'été/", guest = "/mes notes/" }]'
    (home.path / "toolyard.toml").write_text(config, encoding=encoding, newline=ending)
    result = home.drop("probe").call("probe-read_file", {"path": "/mes notes/à faire.txt"}, env={"HOME": str(tmp_path)})
    assert said(result) == "found"


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("time", "30 s", "30s"),
        ("time", "45 seconds", "45s"),
        ("time", "2M", "2m"),
        ("time", "1.5s", "1s 500ms"),
        ("memory", "256mb", "244.1 MiB"),
        ("memory", "64 MiB", "64.0 MiB"),
        ("memory", "1.5gib", "1.5 GiB"),
    ],
)
def test_times_and_sizes_are_read_as_people_type_them(home, key, typed, meant):
    assert limits(home, **{key: typed})[key] == meant


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("dir = []", "`dirs`"),
        ('limits = { memroy = "1MiB" }', "`memory`"),
        ("limits.time = 30", '"30s"'),
        ('limits.time = "30"', '"30s"'),
        ('limits.time = "0s"', '"30s"'),
        ("limits.memory = 256", "MiB"),
        ('limits.memory = "lots"', "MiB"),
        ('limits.memory = "1,5 GiB"', "MiB"),
        ("limits.instances = 0", "zero"),
        ('dirs = [{ host = "C:\\Users\\me" }]', "single quotes"),
        ('dirs = ["~/notes"]', "host"),
        ('isolation = "none"', "`caller`"),
        ('sql = "true"', "true"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_a_way_out(home, line, advice):
    done = home.drop("echo").configure(f"# Mine\n[plugins.echo]\n{line}\n").run("tools", "--only", "echo", check=False)
    assert done.returncode == 1
    assert "toolyard.toml:3" in done.stderr.replace(", line ", ":")
    assert advice in done.stderr


def test_a_config_that_is_not_utf8_is_named(home):
    (home.path / "toolyard.toml").write_text("[plugins.echo]\n", encoding="utf-16")
    done = home.run("tools", check=False)
    assert (done.returncode, "toolyard.toml" in done.stderr, "UTF-8" in done.stderr) == (1, True, True)


def test_the_config_table_reaches_the_guest_unchanged(home):
    config = {"greeting": "héllo", "retries": 3, "nested": {"ratio": 0.5, "flags": [True, False]}}
    configure(home.drop("puppet"), puppet={"config": config})
    assert json.loads(said(home.call("puppet-read", {"steps": ["config"]}))) == config
