"""Drizzle and Prisma, on SQLite, read back what collections wrote and find it with their own queries."""

import json

import pytest

from support.applications import drizzle, prisma
from support.collection_homes import ONLY, Queries, Rows, attach

# The applications' own concerts are at 08:00, 12:00 and 16:00 UTC.
GIVEN, IN_UTC = "2026-12-01T15:00:00+01:00", "2026-12-01T14:00:00.000Z"
AFTER_TEN = {"gte": "2026-12-01T10:00:00Z"}


def assert_no_secret(server, venues):
    shown = json.dumps([Rows(server, venues).list(), Queries(server).rows(venues)])
    assert "doors" in shown and "hunter2" not in shown


def test_drizzle_finds_times_in_its_integer_and_text_columns(home):
    app, times = drizzle(home.app), ["startsAt", "endsAt", "announcedAt", "createdAt"]
    app("seed")
    server = attach(home, "").stdio(*ONLY)
    concerts = Rows(server, "concerts")
    assert concerts.create(venueId=1, **dict.fromkeys(times, GIVEN))["id"] == 4
    expected = dict.fromkeys(times, IN_UTC) | {"id": 4, "venueId": 1, "seats": 100, "createdAt": "2026-12-01 14:00:00"}
    assert app("read", 4) == expected
    for column in times:
        assert app("find", column, IN_UTC) == {"at": [4], "after": [3]}
        assert concerts.column("id", where={column: AFTER_TEN}, order=column) == [2, 4, 3]
    assert "startsAt" in concerts.refusal("update", id=4, fields={"startsAt": "next tuesday"})["message"]
    select = ["name", {"day": "startsAt"}, {"max": "announcedAt"}, {"sum": "seats"}]
    totals = [("Opéra", "2026-12-01", "2026-12-01T16:00:00Z", 400)]
    assert Queries(server).values("concerts", join=["venues"], select=select) == totals
    assert_no_secret(server, "venues")


@pytest.mark.wide
@pytest.mark.parametrize("timestamps", ["iso8601", "unixepoch-ms"])
def test_prisma_finds_times_in_either_of_its_forms(home, timestamps):
    app = prisma(home.app, timestamps)
    app("seed")
    server = attach(home, "").stdio(*ONLY)
    concerts = Rows(server, "concert")
    # No row has `endsAt` yet.
    assert concerts.create(venueId=1, price="19.99", soldOut=True, startsAt=GIVEN, endsAt=GIVEN)["id"] == 4
    expected = {"id": 4, "venueId": 1, "price": "19.99", "soldOut": True, "startsAt": IN_UTC, "endsAt": IN_UTC}
    assert app("read", 4) == expected
    assert app("find", "startsAt", IN_UTC) == {"at": [4], "after": [3]}
    assert app("find", "endsAt", IN_UTC) == {"at": [4], "after": []}
    assert concerts.column("id", where={"startsAt": AFTER_TEN}, order="startsAt") == [2, 4, 3]
    assert Queries(server).values("venue", join=["concert"], select=["name", {"sum": "price"}]) == [("Opéra", "57.49")]
    assert_no_secret(server, "venue")
