"""Times on SQLite, in the forms that applications store them."""

import operator as operators
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from support.collection_homes import ONLY, Queries, Rows, attach

EAST = timezone(timedelta(hours=5, minutes=30))
# Each form's declared type, and how it writes a time.
FORMS = {
    "django": ("datetime", lambda time: time.replace(tzinfo=None).isoformat(" ")),
    "rails": ("datetime(6)", lambda time: time.strftime("%Y-%m-%d %H:%M:%S.%f")),
    "sequelize": ("DATETIME", lambda time: time.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] + " +00:00"),
    "prisma": ("DATETIME", lambda time: time.isoformat(timespec="milliseconds")),
    "javascript": ("TIMESTAMP", lambda time: time.isoformat(timespec="milliseconds").replace("+00:00", "Z")),
    "python": ("TIMESTAMP", lambda time: time.replace(tzinfo=None).isoformat()),
    "seconds": ("DATETIME", lambda time: int(time.timestamp())),
    "milliseconds": ("DATETIME", lambda time: round(time.timestamp() * 1e3)),
    "microseconds": ("TIMESTAMP", lambda time: round(time.timestamp() * 1e6)),
    "drizzle_seconds": ("integer", lambda time: int(time.timestamp())),
    "drizzle_milliseconds": ("integer", lambda time: round(time.timestamp() * 1e3)),
    "drizzle_text": ("text", lambda time: time.strftime("%Y-%m-%d %H:%M:%S")),
}
# By id. The last is in another year.
TIMES = [datetime(2026, 12, 1, hour, tzinfo=UTC) for hour in [12, 8, 16]] + [datetime(2027, 1, 1, tzinfo=UTC)]
MIXED = [
    "2026-12-01T13:00:00+05:30",
    1796112000,
    "2026-12-01 09:00:00",
    "2026-12-01T09:00:00.000001Z",
    1796115600001,
    "2026-12-01T09:00:00.5",
    1796119200000000,
    "2026-11-30T23:30:00-11:00",
    "2026-12-02",
]


def table(name, declared, values, index=False):
    rows = "".join(f"INSERT INTO {name} (created_at) VALUES ({value!r});" for value in values)
    indexes = f"CREATE INDEX {name}_by_time ON {name} (created_at);" * index
    return f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, created_at {declared}); {rows} {indexes}"


@pytest.fixture(scope="module")
def server(module_home):
    script = [table(name, declared, map(write, TIMES), True) for name, (declared, write) in FORMS.items()]
    script += [table(f"new_{name}", declared, map(write, TIMES)) for name, (declared, write) in FORMS.items()]
    script += [
        table("east", "DATETIME", [time.astimezone(EAST).isoformat() for time in TIMES], True),
        table("mixed", "DATETIME", MIXED[::-1]),
        table("mixed_indexed", "DATETIME", MIXED[::-1], True),
        table("old", "DATETIME", [-86_400_000, 86_400_000, 1796112000000]),
        table("damaged", "DATETIME", ["2026-12-01 12:00:00", "next tuesday", ""]),
        "CREATE TABLE files (id INTEGER PRIMARY KEY, size INTEGER); INSERT INTO files VALUES (1, 1796112000);",
    ]
    return attach(module_home, f"BEGIN; {''.join(script)} COMMIT").stdio(*ONLY)


@pytest.mark.parametrize("name", [*FORMS, "east"])
def test_times_are_compared_as_times(server, name):
    for condition, expected in [
        ({"gte": "2026-12-01T10:00:00Z"}, [1, 3, 4]),
        ({"gt": "2026-12-01T12:00:00Z"}, [3, 4]),
        ({"lte": "2026-12-01T13:00:00+01:00"}, [1, 2]),
        ({"lt": "2026-12-01 12:00:00"}, [2]),
        ({"lt": "2026-12-01T12:00:00.000001Z"}, [1, 2]),
        ({"gte": "2026-12-01", "lt": "2026-12-02"}, [1, 2, 3]),
        ({"gt": "2026-12-31T18:59:59-05:00"}, [4]),
        ("2026-12-01T12:00:00.000Z", [1]),
        ({"ne": "2026-12-01T12:00:00Z"}, [2, 3, 4]),
        ({"in": ["2026-12-01T08:00:00Z", "2027-01-01T01:00:00+01:00"]}, [2, 4]),
    ]:
        where = {"created_at": condition}
        assert Rows(server, name).column("id", where=where) == expected, condition
        assert Queries(server).column(name, "id", where=where, order=["id"]) == expected, condition


@pytest.mark.parametrize("name", [name for name in FORMS if "drizzle" in name])
def test_times_that_are_not_declared_as_such_are_selected_as_stored_and_grouped_as_times(server, name):
    queries = Queries(server)
    assert queries.column(name, "created_at", order=["created_at"]) == list(map(FORMS[name][1], sorted(TIMES)))
    months = queries.values(name, select=[{"month": "created_at"}, {"count": "*"}], order=["month_created_at"])
    assert months == [("2026-12", 3), ("2027-01", 1)]


@pytest.mark.parametrize("name", [*(name for name in FORMS if "drizzle" not in name), "east"])
def test_a_query_gives_times_in_utc(server, name):
    queries, shown = Queries(server), sorted(time.strftime("%Y-%m-%dT%H:%M:%SZ") for time in TIMES)
    assert queries.column(name, "created_at", order=["created_at"]) == shown
    select = [{"month": "created_at"}, {"count": "*"}, {"min": "created_at"}, {"max": "created_at"}]
    months = [("2026-12", 3, shown[0], shown[2]), ("2027-01", 1, shown[3], shown[3])]
    assert queries.values(name, select=select, order=["month_created_at"]) == months


@pytest.mark.parametrize("name", FORMS)
def test_a_list_shows_times_as_stored_and_finds_them_so(server, name):
    rows, stored = Rows(server, name), list(map(FORMS[name][1], TIMES))
    assert rows.column("created_at") == stored
    assert rows.column("id", where={"created_at": stored[0]}) == [1]


@pytest.mark.parametrize("name", FORMS)
def test_a_time_is_written_as_the_columns_other_rows_are(server, module_home, name):
    rows, write = Rows(server, f"new_{name}"), FORMS[name][1]
    id = rows.create(created_at="2027-03-04T06:07:08+01:00")["id"]
    assert rows.update(1, created_at="2027-03-05 00:00:00")
    expected = [(write(datetime(2027, 3, *rest, tzinfo=UTC)),) for rest in [(5,), (4, 5, 7, 8)]]
    assert module_home.app.query(f"SELECT created_at FROM new_{name} WHERE id IN (1, {id}) ORDER BY id") == expected


@pytest.mark.parametrize("name", ["django", "rails", "prisma", "milliseconds", "microseconds"])
def test_a_fraction_of_a_second_is_kept(server, name):
    stored = Rows(server, f"new_{name}").create(created_at="2027-03-04T05:07:08.25Z")["created_at"]
    assert stored == FORMS[name][1](datetime(2027, 3, 4, 5, 7, 8, 250_000, tzinfo=UTC))


@pytest.mark.parametrize("name", ["mixed", "mixed_indexed"])
def test_a_column_that_mixes_forms_is_ordered_and_compared_to_the_microsecond(server, name):
    rows = Rows(server, name)
    assert rows.column("created_at", order="created_at") == MIXED
    for limit in [1, 2, 4]:
        assert rows.column("created_at", order="created_at", limit=limit, offset=1) == MIXED[1:][:limit]
        assert rows.column("created_at", order="-created_at", limit=limit) == MIXED[::-1][:limit]
    within = {"created_at": {"gt": "2026-12-01T09:00:00Z", "lte": "2026-12-01T10:30:00Z"}}
    assert rows.column("created_at", where=within, order="created_at") == MIXED[3:8]
    select = [{"day": "created_at"}, {"count": "*"}, {"min": "created_at"}, {"max": "created_at"}]
    first_day = ("2026-12-01", 8, "2026-12-01T07:30:00Z", "2026-12-01T10:30:00Z")
    assert Queries(server).values(name, select=select, order=["day_created_at"])[0] == first_day


def with_offset(time):
    """From -12:00 to +14:00, by the time's own seconds."""
    return time.astimezone(timezone(timedelta(hours=time.second % 27 - 12))).isoformat()


@pytest.mark.parametrize(
    "writers",
    [
        [FORMS["django"][1]],
        [with_offset],
        [FORMS["milliseconds"][1]] * 9 + [FORMS["drizzle_text"][1]],
        [FORMS["prisma"][1]] * 9 + [FORMS["milliseconds"][1]],
    ],
    ids=["one form", "offsets", "numbers and some text", "text and some numbers"],
)
@pytest.mark.parametrize("has_index", [True, False], ids=["with an index", "with none"])
def test_pages_and_ranges_of_a_large_table_agree_with_python(home, writers, has_index):
    chance, start = random.Random(0), datetime(2026, 11, 25, tzinfo=UTC)
    times = [start + timedelta(seconds=seconds) for seconds in chance.sample(range(12 * 86_400), 600)]
    script = table("events", "DATETIME", [chance.choice(writers)(time) for time in times], has_index)
    events = Rows(attach(home, f"BEGIN; {script} INSERT INTO events VALUES (0, NULL); COMMIT").stdio(*ONLY), "events")
    in_order = [0, *sorted(range(1, 601), key=lambda id: times[id - 1])]
    for _ in range(40):
        bound, offset = chance.choice(times), chance.choice([0, 1, 30, 290])
        operator, is_descending = chance.choice([None, "lt", "le", "gt", "ge", "eq"]), chance.random() < 0.5
        expected = [id for id in in_order if not operator or id and getattr(operators, operator)(times[id - 1], bound)]
        where = (
            {"created_at": {{"le": "lte", "ge": "gte"}.get(operator, operator): with_offset(bound)}} if operator else {}
        )
        found = events.column("id", where=where, order="-" * is_descending + "created_at", offset=offset, limit=20)
        assert found == expected[:: -1 if is_descending else 1][offset:][:20], (where, is_descending, offset)


def test_the_last_microsecond_of_a_month_is_in_that_month(home):
    server = attach(home, table("events", "DATETIME", ["2026-12-31 23:59:59.999999", "2027-01-01 00:00:00"])).stdio(
        *ONLY
    )
    assert Rows(server, "events").column("id", where={"created_at": {"lt": "2027-01-01"}}) == [1]
    assert Queries(server).column("events", {"month": "created_at"}, order=["created_at"]) == ["2026-12", "2027-01"]


def test_a_time_near_1970_is_in_its_columns_unit(server):
    days = Queries(server).column("old", {"day": "created_at"}, order=["id"])
    assert days == ["1969-12-31", "1970-01-02", "2026-12-01"]


def test_what_is_no_time_is_listed_and_matches_no_range(server):
    damaged = Rows(server, "damaged")
    assert damaged.column("created_at") == ["2026-12-01 12:00:00", "next tuesday", ""]
    for condition in [{"gt": "2000-01-01"}, {"lt": "2100-01-01"}]:
        assert damaged.column("id", where={"created_at": condition}) == [1]


def test_a_number_that_could_be_a_time_stays_a_number(server):
    assert Queries(server).values("files", select=["size", {"sum": "size"}]) == [(1796112000, 1796112000)]
    assert Rows(server, "files").create(size=5)["size"] == 5


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], "2027-03-04 05:07:08"),
        ([1796112000000], 1804136828000),
        (["2026-12-01T08:00:00.000Z"], "2027-03-04T05:07:08.000Z"),
    ],
    ids=["none", "milliseconds", "javascript"],
)
def test_an_empty_column_is_written_as_the_databases_other_times_are(home, others, expected):
    server = attach(home, table("empty", "DATETIME", []) + table("other", "DATETIME", others)).stdio(*ONLY)
    assert Rows(server, "empty").create(created_at="2027-03-04T05:07:08Z")["created_at"] == expected


def test_rows_that_the_application_adds_later_settle_the_form(home):
    rows = Rows(attach(home, table("events", "DATETIME", [])).stdio(*ONLY), "events")
    assert rows.list(order="created_at") == []
    home.app.execute("INSERT INTO events VALUES (1, 1796112000000)")
    assert rows.column("id", where={"created_at": {"gte": "2026-12-01T08:00:00Z"}}) == [1]
    assert rows.create(created_at="2027-03-04T05:07:08Z")["created_at"] == 1804136828000
