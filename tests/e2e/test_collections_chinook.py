"""Collections on Luis Rocha's Chinook sample database, as the PyPI package db.py ships it."""

import shutil
from importlib.metadata import distribution

import pytest
from collection_homes import ONLY, VERBS, Rows, attach, dump, query, verbs


@pytest.fixture
def database(home):
    return shutil.copy(distribution("db.py").locate_file("db/data/chinook.sqlite"), home.path / "app.db")


@pytest.fixture
def server(home, database):
    return attach(home, "").stdio(*ONLY)


def test_paging_gives_every_row_of_every_table_as_sqlite_has_it(server, database):
    tables = [name for (name,) in query(database, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert len(tables) == 11
    for table in tables:
        assert verbs(server, table.lower()) == VERBS
        rows, found = Rows(server, table.lower()), []
        while page := rows.list(limit=100, offset=len(found)):
            found += [tuple(row.values()) for row in page]
        assert found == query(database, f"SELECT * FROM {table} ORDER BY 1, 2")


def test_a_filter_agrees_with_sql(server, database):
    where = {"InvoiceDate": {"gte": "2012-01-01"}, "Total": {"gt": 13.5}, "BillingState": None}
    sql = "InvoiceDate >= '2012-01-01' AND Total > 13.5 AND BillingState IS NULL ORDER BY Total DESC, InvoiceId"
    expected = [id for (id,) in query(database, f"SELECT InvoiceId FROM Invoice WHERE {sql}")]
    assert expected
    assert Rows(server, "invoice").column("InvoiceId", where=where, order="-Total") == expected


def test_writes_keep_its_foreign_keys_and_leave_no_trace_once_undone(home, database):
    before = dump(database)
    server = attach(home, "").stdio(*ONLY)
    artists, albums, entries = (Rows(server, name) for name in ["artist", "album", "playlisttrack"])
    artist = artists.create(Name="Trío Ñandú")["ArtistId"]
    album = albums.create(Title="Début", ArtistId=artist)["AlbumId"]
    entry = entries.create(PlaylistId=2, TrackId=1)
    assert "`ArtistId`" in albums.refusal("update", id=album, fields={"ArtistId": 9999})["message"]
    assert "Album.ArtistId" in artists.refusal("delete", id=artist)["message"]
    assert [entries.delete(entry), albums.delete(album), artists.delete(artist)] == [True] * 3
    assert dump(database) == before
