"""The examples of docs/guides/postgres.md."""

import json
import re

import pytest

from support.doc_blocks import blocks, run_script
from support.harness import ROOT, payload
from support.postgres_server import query
from support.sandboxed import said, serve
from support.sql_puppets import Puppet, cell

PAGE = "docs/guides/postgres.md"


def test_the_first_commands_put_a_store_in_postgres(home, postgres, tmp_path):
    for statement in blocks(PAGE, "sql")[0].splitlines():
        postgres.query(statement)
    run_script(blocks(PAGE, "sh")[0].replace("localhost:5432", f"127.0.0.1:{postgres.port}"), home, tmp_path / "work")
    assert postgres.query("SELECT count(*) FROM stores", database="shop") == [(1,)]


def test_urls_come_from_the_environment_and_from_a_file(home, postgres):
    shop, receipts = postgres.database(), postgres.database()
    (home.configure(blocks(PAGE, "toml")[0]).path / "receipts.url").write_text(receipts)
    home.run("tools", "--only", "commerce,receipt-log", env={"SHOP_DATABASE": shop})
    assert query(shop, "SELECT * FROM stores") == query(receipts, "SELECT * FROM entries") == []


def test_each_types_example_comes_back_as_it_is_shown(home, postgres):
    puppet = Puppet.on(home, postgres.database("CREATE EXTENSION citext"))
    types = (ROOT / PAGE).read_text().partition("## Types")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.+?`) \| .+ \| `(.+)` \|$", types, re.M)
    assert len(rows) == 13
    for kinds, example in rows:
        for kind in re.findall("`(.+?)`", kinds):
            assert cell(puppet.read((f"SELECT $1::{kind}", json.loads(example)))) == json.loads(example), kind


@pytest.mark.parametrize("on_postgres", [False, True], ids=["sqlite", "postgres"])
def test_the_migration_runs_on_either_engine(home, request, on_postgres):
    puppet = Puppet(serve(home, "puppet", sql=request.getfixturevalue("postgres").database() if on_postgres else True))
    said(puppet.write({"migrate": blocks(PAGE, "sql migration")}))
    insert = "INSERT INTO files (name, size, public) VALUES ($1, $2, TRUE) ON CONFLICT (name) DO NOTHING RETURNING id"
    assert [payload(puppet.write((insert, "a", 2**40))) for _ in range(2)] == [[{"id": 1}], []]
