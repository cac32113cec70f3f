"""A user's own function beside the collections' tools, on the same database."""

import pytest

from support.collection_homes import Rows
from support.harness import eventually, payload, receipt
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

BESIDE = {"prefix": "", "sql": {"share": "collections"}}


def test_the_example_reads_posts_and_knows_its_caller(home):
    key = configure(home.drop("word_count"), word_count=BESIDE).key("ada")
    server = home.http("--only", "collections,word_count")
    post = Rows(server, "posts", token=key).create(title="Hello", body="one two  three")
    assert payload(server.call("count_words", {"id": post["id"]}, token=key)) == {"words": 3, "counted_for": "ada"}


def test_sharing_follows_collections_to_an_existing_database(home):
    home.app.execute("CREATE TABLE posts (id {{id}}, body TEXT); INSERT INTO posts VALUES (1, 'a b')")
    configure(
        home.drop("word_count"), collections={"sql": home.app.grant, "config": {"tables": ["posts"]}}, word_count=BESIDE
    )
    assert payload(home.call("count_words", {"id": 1}))["words"] == 2


def test_a_function_named_like_a_collections_tool_is_skipped_with_a_warning(home):
    # The file sorts before `collections`, so that its name cannot be why it loses.
    clashing = BESIDE | {"prefix": "list_"}
    config = {"collections": {"count_words": {"columns": {"title": "text"}}}}
    configure(home.drop("word_count", "a"), collections={"config": config}, a=clashing)
    server = home.stdio("--only", "collections,a")
    eventually(lambda: "list_count_words" in server.log)
    result = server.call("list_count_words")
    assert (receipt(result)["server"], payload(result)) == ("collections", [])
