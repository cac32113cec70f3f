"""Collections on Luis Rocha's Chinook sample database, as the PyPI package db.py ships it."""

import re
import shutil
from importlib.metadata import distribution

import psycopg
import pytest

from support.collection_homes import ONLY, VERBS, Queries, Rows, attach, verbs
from support.engine_homes import SqliteDatabase

pytestmark = pytest.mark.engines("sqlite", "postgres")

# Each comes after those that it refers to.
TABLES = "Artist Album Employee Customer Genre Invoice MediaType Playlist Track InvoiceLine PlaylistTrack".split()  # noqa: SIM905


def port(source, url):
    """Makes the same tables in PostgreSQL, with its own types, and fills them."""
    with psycopg.connect(url) as target:
        for table in TABLES:
            [(definition,)] = source.query(f"SELECT sql FROM sqlite_master WHERE name = '{table}'")
            definition = re.sub(r"[][]", '"', definition).replace("NVARCHAR", "VARCHAR")
            definition = definition.replace("DATETIME", "TIMESTAMP")
            target.execute(definition.replace(f'"{table}Id" INTEGER', f'"{table}Id" SERIAL'))
            with target.cursor().copy(f'COPY "{table}" FROM STDIN') as copy:
                for row in source.query(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        for table in ["Artist", "Album"]:
            target.execute(f'''SELECT setval('"{table}_{table}Id_seq"', max("{table}Id")) FROM "{table}"''')


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    shipped = distribution("db.py").locate_file("db/data/chinook.sqlite")
    return SqliteDatabase(shutil.copy(shipped, tmp_path_factory.mktemp("chinook")))


@pytest.fixture(scope="module")
def server(module_home, source):
    if module_home.engine == "sqlite":
        shutil.copy(source.path, module_home.app.path)
    else:
        port(source, module_home.app.grant)
    return attach(module_home, "").stdio(*ONLY)


def as_on_postgres(column, value):
    if column in ("Total", "UnitPrice"):
        return f"{value:.2f}"
    return value.replace(" ", "T") if column.endswith("Date") else value


def test_paging_gives_every_row_of_every_table(server, module_home, source):
    shown = as_on_postgres if module_home.engine == "postgres" else lambda _, value: value
    for table in TABLES:
        assert verbs(server, table.lower()) == VERBS
        rows, found = Rows(server, table.lower()), []
        while page := rows.list(limit=100, offset=len(found)):
            found += page
        stored = source.query(f"SELECT * FROM {table} ORDER BY 1, 2")
        assert [list(row.values()) for row in found] == [list(map(shown, found[0], row)) for row in stored]


def test_a_filter_agrees_with_sql(server, source):
    where = {"InvoiceDate": {"gte": "2012-01-01"}, "Total": {"gt": 13.5}, "BillingState": None}
    sql = "InvoiceDate >= '2012-01-01' AND Total > 13.5 AND BillingState IS NULL ORDER BY Total DESC, InvoiceId"
    expected = [id for (id,) in source.query(f"SELECT InvoiceId FROM Invoice WHERE {sql}")]
    assert expected
    assert Rows(server, "invoice").column("InvoiceId", where=where, order="-Total") == expected


def money(column):
    """SQL for an exact sum, in the form that a query gives."""
    return f"rtrim(rtrim(printf('%.2f', sum(round({column} * 100)) / 100), '0'), '.')"


QUESTIONS = {
    "who spent most": (
        {"from": "invoice", "join": ["customer"], "select": ["LastName", {"sum": "Total", "as": "spent"}]}
        | {"group": ["customer.CustomerId"], "order": ["-spent", "LastName"]},
        f"""SELECT LastName, {money("Total")} FROM Invoice JOIN Customer USING (CustomerId)
            GROUP BY CustomerId ORDER BY sum(round(Total * 100)) DESC, 1""",
    ),
    "sales by month": (
        {"from": "invoice", "select": [{"month": "InvoiceDate", "as": "month"}, {"count": "*"}, {"sum": "Total"}]}
        | {"where": {"InvoiceDate": {"gte": "2010-01-08T00:00:00Z", "lt": "2012-01-01"}}, "order": ["month"]},
        f"""SELECT substr(InvoiceDate, 1, 7), count(*), {money("Total")} FROM Invoice
            WHERE InvoiceDate >= '2010-01-08' AND InvoiceDate < '2012-01-01' GROUP BY 1 ORDER BY 1""",
    ),
    "artists by country, over five joins": (
        {"from": "customer", "join": ["invoice", "invoiceline", "track", "album", "artist"]}
        | {"select": ["Country", "artist.Name", {"sum": "invoiceline.UnitPrice", "as": "sold"}]}
        | {"having": {"sold": {"gte": 9.9}}, "order": ["Country", "artist.Name"]},
        f"""SELECT Country, Artist.Name, {money("line.UnitPrice")} FROM Customer JOIN Invoice USING (CustomerId)
            JOIN InvoiceLine line USING (InvoiceId) JOIN Track USING (TrackId) JOIN Album USING (AlbumId)
            JOIN Artist USING (ArtistId) GROUP BY 1, 2 HAVING sum(round(line.UnitPrice * 100)) >= 990 ORDER BY 1, 2""",
    ),
    "artists with no album": (
        {"from": "artist", "join": [{"table": "album", "optional": True}], "select": ["Name"]}
        | {"where": {"AlbumId": None}, "order": ["Name"]},
        "SELECT Name FROM Artist WHERE ArtistId NOT IN (SELECT ArtistId FROM Album) ORDER BY 1",
    ),
    "each manager's reports": (
        {"from": "employee", "join": [{"table": "employee", "as": "report", "reverse": True}]}
        | {"select": ["LastName", {"count": "*"}, {"min": "report.HireDate"}], "order": ["LastName"]},
        """SELECT boss.LastName, count(*), strftime('%Y-%m-%dT%H:%M:%SZ', min(report.HireDate))
           FROM Employee boss JOIN Employee report ON report.ReportsTo = boss.EmployeeId GROUP BY 1 ORDER BY 1""",
    ),
    "playlists, through a table of pairs": (
        {"from": "playlist", "join": ["playlisttrack", "track"], "order": ["PlaylistId"]}
        | {"select": ["PlaylistId", {"count_distinct": "GenreId"}, {"sum": "Bytes"}, {"avg": "Milliseconds"}]},
        """SELECT PlaylistId, count(DISTINCT GenreId), sum(Bytes), CAST(printf('%.12g', avg(Milliseconds)) AS REAL)
           FROM PlaylistTrack JOIN Track USING (TrackId) GROUP BY 1 ORDER BY 1""",
    ),
    "tracks by several conditions": (
        {"from": "track", "join": ["genre"], "select": ["Name", "genre.Name"], "order": ["-Milliseconds", "TrackId"]}
        | {"where": {"or": [{"Name": {"contains": "ÇÃO"}}, {"genre.Name": "Opera"}], "not": {"Composer": {"lt": "G"}}}},
        """SELECT Track.Name, Genre.Name FROM Track JOIN Genre USING (GenreId)
           WHERE (Track.Name LIKE '%ção%' OR Genre.Name = 'Opera') AND (Composer >= 'G' OR Composer IS NULL)
           ORDER BY Milliseconds DESC, TrackId""",
    ),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_query_agrees_with_sql(server, source, question):
    query, sql = QUESTIONS[question]
    expected = source.query(sql)
    assert len(expected) > 2
    assert Queries(server).values(query["from"], **query, limit=1000) == expected


def test_paging_through_ties_gives_each_row_once(server, source):
    queries, query = Queries(server), {"join": ["customer"], "order": ["Country"], "limit": 37}
    found = [id for start in range(0, 412, 37) for id in queries.column("invoice", "InvoiceId", offset=start, **query)]
    assert [(id,) for id in sorted(found)] == source.query("SELECT InvoiceId FROM Invoice ORDER BY 1")


def test_writes_keep_its_foreign_keys_and_leave_no_trace_once_undone(server, module_home):
    def stored():
        return sorted(line for line in module_home.app.dump() if "setval" not in line)

    before = stored()
    artists, albums, entries = (Rows(server, name) for name in ["artist", "album", "playlisttrack"])
    artist = artists.create(Name="Trío Ñandú")["ArtistId"]
    album = albums.create(Title="Début", ArtistId=artist)["AlbumId"]
    entry = entries.create(PlaylistId=2, TrackId=1)
    assert "`ArtistId`" in albums.refusal("update", id=album, fields={"ArtistId": 9999})["message"]
    assert "Album.ArtistId" in artists.refusal("delete", id=artist)["message"]
    assert [entries.delete(entry), albums.delete(album), artists.delete(artist)] == [True] * 3
    assert stored() == before
