"""With an owner column each caller has their own rows. Without one, all share."""

import pytest

from support.collection_homes import ONLY, Rows, attach, complaints, declare, verbs
from support.harness import payload

pytestmark = pytest.mark.engines("sqlite", "postgres")

DIARY = {"columns": {"title": {"type": "text", "unique": True}}, "owner": "author"}


@pytest.fixture(scope="module")
def rows_of(module_home):
    anonymous = '[http]\nanonymous = { servers = ["collections"] }'
    declare(module_home, anonymous, diary=DIARY, wall={"columns": {"title": "text"}})
    keys = {name: module_home.key(name) for name in ["ada", "bob"]}
    keys["ada's phone"] = module_home.key("phone", "--user", "ada")
    server = module_home.http(*ONLY)
    return lambda caller, collection="diary": Rows(server, collection, token=keys.get(caller))


def test_a_caller_sees_and_changes_only_their_own_rows(rows_of):
    ada, bob = rows_of("ada"), rows_of("bob")
    row = ada.create(title="private")
    assert row["author"] == "ada"
    assert bob.list(where={"author": "ada"}) == bob.list(where={"title": {"in": ["private", None]}}) == []
    assert bob.refusal("get", id=row["id"]) == bob.refusal("get", id=999)
    assert (bob.update(row["id"], title="defaced"), bob.delete(row["id"])) == (False, False)
    assert rows_of("ada's phone").get(row["id"]) == row
    assert (ada.update(row["id"], title="edited"), ada.delete(row["id"])) == (True, True)


def test_the_owner_cannot_be_given_or_changed(rows_of):
    ada = rows_of("ada")
    assert "author" in ada.refusal("create", fields={"title": "gift", "author": "bob"})["message"]
    assert "author" in ada.refusal("update", id=ada.create()["id"], fields={"author": "bob"})["message"]


def test_a_unique_value_is_unique_for_each_owner(rows_of):
    assert [rows_of(name).create(title="Monday")["author"] for name in ["ada", "bob"]] == ["ada", "bob"]
    assert "title" in rows_of("ada").refusal("create", fields={"title": "Monday"})["message"]


def test_an_anonymous_caller_owns_nothing(rows_of):
    calls = {"list": {}, "get": {"id": 1}, "create": {"fields": {}}, "delete": {"id": 1}}
    calls["update"] = {"id": 1, "fields": {"title": "x"}}
    assert {rows_of(None).refusal(verb, **arguments)["code"] for verb, arguments in calls.items()} == {"UNAUTHORIZED"}


def test_the_command_line_is_the_user_local(rows_of, module_home):
    rows_of("ada").create()
    row = payload(module_home.call("create_diary", {"fields": {}}, *ONLY))
    assert row["author"] == "local"
    assert payload(module_home.call("list_diary", {}, *ONLY)) == [row]


def test_without_an_owner_all_callers_share_all_rows(rows_of):
    row = rows_of("ada", "wall").create(title="ours")
    assert rows_of(None, "wall").list() == [row]
    assert rows_of("bob", "wall").delete(row["id"])


@pytest.mark.parametrize(("column", "user", "lookalike"), [("TEXT COLLATE NOCASE", "ada", "Ada"), ("INT", "7", "07")])
def test_an_existing_tables_owner_is_matched_exactly(home, column, user, lookalike):
    if home.engine == "postgres":
        home.app.execute(
            "CREATE COLLATION nocase (provider = icu, locale = '@colStrength=secondary', deterministic = false)"
        )
    script = "CREATE TABLE notes (id {{id}}, " + f"Author {column}); INSERT INTO notes (Author) VALUES ('{user}')"
    attach(home, script, collections={"notes": {"owner": "author"}})
    keys = [home.key(f"key{index}", "--user", name) for index, name in enumerate([user, lookalike])]
    server = home.http(*ONLY)
    owner, other = (Rows(server, "notes", token=key) for key in keys)
    if column == "INT":
        # The column would store 07 as 7, so that user can own nothing.
        assert [other.refusal("list")["code"], other.refusal("delete", id=1)["code"]] == ["UNAUTHORIZED"] * 2
    else:
        assert (other.list(), other.delete(1)) == ([], False)
    other.call("create", fields={})
    assert owner.column("id") == [1]


def test_a_view_onto_owned_rows_needs_an_owner_too(home):
    script = """CREATE TABLE notes (id {{id}}, author TEXT);
                INSERT INTO notes VALUES (1, 'ada'), (2, 'local');
                CREATE VIEW everyones AS SELECT * FROM notes; CREATE VIEW mine AS SELECT * FROM notes"""
    owned = {"owner": "author"}
    server = attach(home, script, collections={"notes": owned, "mine": owned}).stdio(*ONLY)
    assert verbs(server, "everyones") == []
    assert Rows(server, "mine").column("id") == [2]


@pytest.mark.parametrize(("table", "owner", "named"), [("ntoes", "author", "ntoes"), ("notes", "auhtor", "auhtor")])
def test_a_misspelt_owner_setting_serves_nothing(home, table, owner, named):
    attach(home, "CREATE TABLE notes (id {{id}}, author TEXT)", collections={table: {"owner": owner}})
    assert named in complaints(home)
    assert "list_notes" not in home.run("tools", *ONLY, check=False).stdout
