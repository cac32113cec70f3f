"""Shows each behaviour that the SDKs share. Its twins are ../js and tests/fixtures/behaviours."""

import asyncio
import logging
import random
import time
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from toolyard import (
    Content,
    Context,
    Dir,
    Field,
    Message,
    Plugin,
    Secret,
    ToolError,
    ToolResult,
    Wants,
    calls,
    http,
    sql,
)

plugin = Plugin(
    wants=Wants(
        dirs=[Dir("/data", write=True), Dir()],
        net=["api.example.com"],
        secrets=[Secret("token", to=["api.example.com"], header="X-Key")],
        sql=True,
        sampling=True,
        calls=["other-*"],
        config=["greeting"],
    )
)


@plugin.tool(read_only=True)
def echo(text: str) -> str:
    """Returns the text that it is given."""
    return text


@dataclass
class Sum:
    sum: int


@plugin.tool(read_only=True, title="Add", idempotent=True)
def add(a: Annotated[int, Field(description="The first number.", ge=0)], b: int = 1) -> Sum:
    return Sum(a + b)


@plugin.tool()
def nothing() -> None:
    pass


@plugin.tool(read_only=True)
def picture() -> Content:
    return Content.image(b"\x89PNG", "image/png")


@dataclass
class Tree:
    label: str
    children: list["Tree"] = field(default_factory=list)

    def labels(self) -> list[str]:
        return [self.label, *(label for child in self.children for label in child.labels())]


@plugin.tool(read_only=True)
def shapes(tree: Tree, pair: tuple[int, str], colour: Literal["red", "green"], note: str | None = None) -> list[str]:
    return [*tree.labels(), pair[1] * pair[0], colour, note or "no note"]


@plugin.tool(read_only=True)
def refuse() -> None:
    raise ToolError("there is no such thing", "NOT_FOUND")


def explode() -> None:
    raise ValueError("boom")


@plugin.tool(read_only=True)
def crash() -> None:
    explode()


@plugin.tool(approval=True)
def erase() -> str:
    return "erased"


@plugin.tool(read_only=True)
def whoami(ctx: Context) -> dict[str, str | None]:
    return {"caller": ctx.caller, "request_id": ctx.request_id}


@dataclass
class Settings:
    greeting: str


@plugin.tool(read_only=True)
def greeting(ctx: Context) -> str:
    return ctx.config(Settings).greeting


@plugin.tool(read_only=True)
def chatter(ctx: Context) -> None:
    print("printed words")
    logging.warning("logged words")
    ctx.report_progress(1, 2, "halfway")


@plugin.tool(read_only=True)
def touch(ctx: Context) -> None:
    ctx.notify_resource_updated("fixture://readme")


GENERATOR = random.Random()
KEPT_DRAWS = [random.random, random.Random().random, GENERATOR.random]


@plugin.tool(read_only=True)
def dice() -> dict[str, object]:
    drawn = [random.random(), GENERATOR.getrandbits(64), uuid.uuid4(), *(draw() for draw in KEPT_DRAWS)]
    return {"random": [str(each) for each in drawn], "now": time.time()}


@plugin.tool(read_only=True)
async def nap() -> float:
    started = time.monotonic()
    await asyncio.gather(asyncio.sleep(0.01), asyncio.sleep(0.05))
    return time.monotonic() - started


@plugin.tool()
def write_file(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@plugin.tool(read_only=True)
def write_file_as_reader(path: str) -> None:
    Path(path).write_text("")


@plugin.tool(read_only=True)
def read_file(path: str) -> str:
    return Path(path).read_text()


@plugin.tool(read_only=True)
def list_folder(path: str) -> list[str]:
    return sorted(entry.name for entry in Path(path).iterdir())


@plugin.tool()
def fetch(url: str, method: str = "GET", body: str | None = None, timeout_ms: int = 20_000) -> dict[str, object]:
    response = http.request(method, url, data=body, headers={"Authorization": "mine"}, timeout=timeout_ms / 1000)
    return {"status": response.status_code, "kind": response.headers.get("Content-Type"), "body": response.text}


@plugin.tool(read_only=True)
def fetch_many(url: str, count: int) -> int:
    return sum(http.get(url).ok for _ in range(count))


@plugin.init()
def migrate() -> None:
    steps = ["CREATE TABLE tasks (title TEXT UNIQUE)", "ALTER TABLE tasks ADD COLUMN rank INTEGER"]
    sql.migrate("behaviours", steps)


@plugin.tool()
def add_tasks(titles: list[str]) -> int:
    with sql.transaction():
        return sum(sql.execute("INSERT INTO tasks VALUES ($1, $2)", [each, rank]) for rank, each in enumerate(titles))


@plugin.tool(read_only=True)
def tasks() -> list[dict[str, object]]:
    return sql.all("SELECT title, rank FROM tasks ORDER BY title")


@plugin.tool(read_only=True)
def cells() -> list[str]:
    values = [None, True, -(2**53) - 1, 1.5, "é", b"\x00\xff", {"a": [1]}]
    typed = [sql.value("SELECT typeof($1)", [value]) for value in values]
    return [*typed, str(sql.value("SELECT $1", [values[2]])), sql.value("SELECT $1", [values[5]]).hex()]


@dataclass
class Kept:
    id: int
    data: bytes
    tags: list[str]
    mean: float
    total: Decimal


@plugin.tool()
def keep() -> list[object]:
    sql.migrate("files", ["CREATE TABLE files (id {{id}}, data {{bytes}}, tags JSONB, size BIGINT, price NUMERIC)"])
    sql.execute(
        "INSERT INTO files (data, tags, size, price) VALUES ($1, $2, $3, $4)", [b"\0\xff", ["é"], 3, Decimal("0.25")]
    )
    totals = "(SELECT avg(size) / 2 FROM files) AS mean, (SELECT sum(price) FROM files) AS total"
    row = sql.one(f"SELECT id, data, tags, {totals} FROM files ORDER BY id DESC", into=Kept)
    return [sql.is_postgres(), row.id, row.data.hex(), row.tags, row.mean, float(row.total)]


@dataclass
class Who:
    name: str
    age: int | None = None


@plugin.tool(read_only=True)
def interview(ctx: Context) -> str:
    who = ctx.elicit("Who are you?", Who)
    ctx.elicit_url(f"Sign in, {who.name}", "https://example.com/sign-in")
    return f"Welcome, {who.name}"


@plugin.tool(read_only=True)
def survey(ctx: Context) -> list[str]:
    roots, idea = ctx.together(ctx.list_roots, lambda: ctx.sample("Name a colour", 10))
    return [roots[0].uri, idea]


plugin.dynamic_tools(
    list=lambda: [{"name": name, "inputSchema": {"type": "object"}} for name in Context().config().get("extra", [])],
    call=lambda name, arguments: {"name": name, "arguments": arguments},
)


@plugin.resource("fixture://readme", mime_type="text/markdown")
def readme() -> str:
    """What this is."""
    return "# Behaviours"


@plugin.resource("fixture://logo")
def logo() -> bytes:
    return b"\x89PNG"


def fruits(typed: str, chosen: dict[str, str]) -> list[str]:
    return [fruit for fruit in ("apple", "apricot", "banana") if fruit.startswith(typed)]


@plugin.resource("fixture://notes/{name}", complete={"name": fruits})
def note(name: str) -> str:
    if name == "missing":
        raise ToolError("there is no such note", "NOT_FOUND")
    return f"About {name}"


@plugin.prompt(complete={"fruit": fruits})
def recipe(fruit: Annotated[str, "What to cook."], style: str | None = None) -> list[Message]:
    """Asks for a recipe."""
    return [Message.user(f"Cook {fruit}"), Message.assistant(style or "Any style?")]


@plugin.custom_route("/mirror", methods=["GET", "POST"])
def mirror(request: http.Request) -> http.Response:
    return http.Response(f"{request.method} {request.url} {request.body.decode()}", 201, {"ETag": "seen"})


# The JavaScript twin has these too.


@plugin.tool(read_only=True)
def folders(ctx: Context) -> list[object]:
    return list(ctx.folders)


@plugin.tool(read_only=True)
def list_others() -> list[calls.Summary]:
    return calls.list()


@plugin.tool(read_only=True)
def describe_other(name: str) -> dict[str, object]:
    return calls.describe(name)


@plugin.tool()
def call_other(name: str, given: dict[str, object] | None = None) -> list[object]:
    return [calls.call(name, given)["content"]]


@plugin.tool()
def forward(name: str, given: dict[str, object] | None = None) -> ToolResult:
    return calls.forward(name, given)


# The twins have none of the rest.


@plugin.tool(read_only=True)
def post_as_reader(url: str) -> str:
    try:
        return http.post(url).text
    except http.RequestException as refusal:
        return str(refusal)


@plugin.tool(read_only=True)
def render(text: str) -> str:
    """Uses a package, and modules that are first imported during the call."""
    import fractions

    import markdown

    return markdown.markdown(f"{text} {fractions.Fraction(2, 4)}", extensions=["markdown.extensions.smarty"])


@plugin.tool(read_only=True)
def half_a_character() -> str:
    return "a\ud800b"


@plugin.tool(read_only=True, strict=True)
def closed(count: int) -> dict[str, object]:
    return {"count": count}


@plugin.resource("skill://tidy-up/SKILL.md", name="tidy-up", mime_type="text/markdown")
def skill() -> str:
    return "---\nname: tidy-up\ndescription: Tidies a folder.\n---\nRead the rules first.\n"


@plugin.resource("skill://tidy-up/references/Rules.v2.md", name="tidy-up/Rules.v2.md")
def rules() -> str:
    return "Keep it short."


@plugin.resource("skill://tidy-up/logo.png", name="tidy-up/logo.png", mime_type="image/png")
def skill_logo() -> bytes:
    return b"\x89PNG"


@plugin.resource("skill://tidy-up/sweep/SKILL.md", name="sweep", mime_type="text/markdown")
def inner_skill() -> str:
    return "---\nname: sweep\ndescription: Sweeps up.\n---\n"


@plugin.tool(read_only=True, long_running=True)
def labour(ctx: Context) -> str:
    [root] = ctx.list_roots()
    time.sleep(2.5)
    return root.uri
