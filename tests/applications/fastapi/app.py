"""An API with each kind of parameter and body that FastAPI has. An operation answers with what FastAPI gave it.

python app.py LISTENING_DESCRIPTOR
"""

import datetime
import enum
import socket
import sys
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import uvicorn
from fastapi import Body, Cookie, Depends, FastAPI, File, Form, Header, HTTPException, Path, Query, UploadFile, security
from pydantic import BaseModel, ConfigDict, Field, Json

app = FastAPI(title="Shop", generate_unique_id_function=lambda route: route.name)


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = "green"


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid")
    size: int = Field(10, gt=0, le=100)
    order: Literal["new", "old"] = "new"
    tags: list[str] = []


class Tracing(BaseModel):
    trace_id: str
    save_data: bool = False


class Visit(BaseModel):
    session: str
    count: int = 0


class Item(BaseModel):
    name: str
    price: Decimal | None = None
    colour: Colour | None = Colour.RED
    sizes: dict[str, int] = {}
    parts: list["Item"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: set[str]


class Labelled(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


class Login(BaseModel):
    user: str
    remember: bool = False


@app.get("/path/{text}/{number}/{colour}/{key}/{day}")
def in_path(text: str, number: Annotated[int, Path(ge=1)], colour: Colour, key: uuid.UUID, day: datetime.date):
    return locals()


@app.get("/tree/{rest:path}")
def rest_of_path(rest: str):
    return locals()


@app.get("/query")
def in_query(
    text: str | None = None,
    number: int | None = None,
    ratio: float | None = None,
    flag: bool | None = None,
    when: datetime.datetime | None = None,
    texts: Annotated[list[str] | None, Query()] = None,
    numbers: Annotated[list[int] | None, Query()] = None,
    size: Annotated[int | None, Query(alias="page[size]")] = None,
    code: Annotated[str | None, Query(pattern="^[A-Z]+$")] = None,
):
    return {name: value for name, value in locals().items() if value is not None}


@app.get("/query/model")
def query_model(page: Annotated[Page, Query()]):
    return page


@app.get("/query/json")
def query_json(where: Annotated[Json, Query()]):
    return locals()


@app.get("/headers")
def in_headers(x_text: Annotated[str, Header()], x_number: Annotated[int, Header()]):
    return locals()


@app.get("/headers/list")
def header_list(x_tag: Annotated[list[str], Header()]):
    return locals()


@app.get("/headers/model")
def header_model(tracing: Annotated[Tracing, Header()]):
    return tracing


@app.get("/cookies")
def in_cookies(session: Annotated[str, Cookie()], count: Annotated[int, Cookie()] = 0):
    return locals()


@app.get("/cookies/model")
def cookie_model(visit: Annotated[Visit, Cookie()]):
    return visit


@app.post("/items")
def json_model(item: Item):
    return item.model_dump(exclude_unset=True)


@app.put("/items/{name}")
def same_names(name: str, item: Item):
    return {"name": name, "item": item.model_dump(exclude_unset=True)}


@app.patch("/items")
def json_optional(item: Item | None = None):
    return {"item": item and item.name}


@app.delete("/items/{name}")
def delete_item(name: str, reason: Annotated[str, Body(embed=True)]):
    return locals()


@app.post("/json/several")
def json_several(login: Login, count: Annotated[int, Body()], dry: bool = False):
    return locals()


@app.post("/json/list")
def json_list(logins: list[Login]):
    return locals()


@app.post("/json/scalar")
def json_scalar(text: Annotated[str, Body()]):
    return locals()


@app.post("/json/map")
def json_map(weights: dict[int, float]):
    return locals()


@app.post("/json/union")
def json_union(pet: Annotated[Cat | Dog, Body(discriminator="kind")]):
    return locals()


@app.post("/json/tuple")
def json_tuple(point: Annotated[tuple[int, str], Body(embed=True)]):
    return locals()


@app.post("/json/bytes")
def json_bytes(data: Annotated[bytes, Body(embed=True)]):
    return locals()


@app.post("/json/open")
def json_open(labelled: Labelled):
    return labelled


@app.post("/text")
def plain_text(text: Annotated[str, Body(media_type="text/plain")]):
    return locals()


@app.post("/bytes")
def plain_bytes(data: Annotated[bytes, Body(media_type="application/octet-stream")]):
    return {"hex": data.hex()}


@app.post("/form")
def form_fields(text: Annotated[str, Form()], numbers: Annotated[list[int], Form()]):
    return locals()


@app.post("/form/model")
def form_model(login: Annotated[Login, Form()]):
    return login


def contents(file: UploadFile) -> list[str | None]:
    return [file.filename, file.content_type, file.file.read().hex()]


@app.post("/upload")
def upload(file: UploadFile, note: Annotated[str, Form()], tags: Annotated[list[str] | None, Form()] = None):
    return {"file": contents(file), "note": note, "tags": tags}


@app.post("/upload/several")
def upload_several(files: list[UploadFile]):
    return {"files": list(map(contents, files))}


@app.post("/upload/optional")
def upload_optional(data: Annotated[bytes | None, File()] = None):
    return {"hex": data and data.hex()}


@app.get("/users")
def users():
    return {"private": True}


@app.get("/users/me")
def own_user():
    return {"private": True}


@app.get("/users/{name}")
def user(name: str):
    return locals()


@app.get("/users/{name}/keys")
def user_keys(name: str):
    return {"private": True}


@app.get("/refusal")
def refusal():
    raise HTTPException(409, "Das Regal ist überfüllt")


@app.get("/private")
def private(
    token: Annotated[str, Depends(security.OAuth2PasswordBearer("/token", scheme_name="token"))],
    header: Annotated[str, Depends(security.APIKeyHeader(name="X-Key", scheme_name="header"))],
    query: Annotated[str, Depends(security.APIKeyQuery(name="key", scheme_name="query"))],
    cookie: Annotated[str, Depends(security.APIKeyCookie(name="sid", scheme_name="cookie"))],
    theme: Annotated[str | None, Cookie()] = None,
):
    # They go back reversed, since the host masks a secret that is echoed.
    return {"reversed": [secret[::-1] for secret in (token, header, query, cookie)], "theme": theme}


if __name__ == "__main__":
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
