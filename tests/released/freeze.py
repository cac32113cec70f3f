"""Uses a released binary as an operator would, and keeps what it stored for later releases to open."""

import argparse
import contextlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import wasmtime  # noqa: E402

from support.commerce_sellers import WRONG_KEY, Caller  # noqa: E402
from support.delivery_receipts import Party, countersigned  # noqa: E402
from support.harness import ROOT, Home, HttpServer, eventually, payload, receipt, text  # noqa: E402
from support.postgres_server import Postgres, password  # noqa: E402
from support.protected_packages import Buyer, Workspace, tree, write  # noqa: E402
from support.released_homes import (  # noqa: E402
    ACTIVATION_URL,
    CLUSTER,
    DUMPS,
    SECRET,
    SECRET_HOST,
    WORKSPACE,
    access,
    activate,
    answer,
    figures,
    refresh,
    switches,
)
from support.sign_in_flow import FORM, REDIRECT  # noqa: E402
from support.stored_journal import boundary  # noqa: E402

Json = dict[str, Any]

CONFIG = """\
# A shop that sells one package.
approve = ["delete_diary"]

[http]
public_url = "https://shop.example.com"
anonymous = { servers = ["receipt-log"], tools = { deny = ["publish_*"] }, rate = "200/s" }

[http.oauth]
issuer = "self"

[plugins.receipt-log]
public = ["/stats"]
limits = { time = "20s", memory = "128MiB" }

[plugins.collections.config.collections.tasks.columns]
title = { type = "text", required = true, unique = true }
state = { type = "enum", values = ["open", "done"], default = "open" }
points = "integer"
weight = "real"
urgent = "boolean"
details = "json"
due = "date"
reference = { type = "uuid", default = "new" }
added = "created"
changed = "updated"

[plugins.collections.config.collections.diary]
owner = "author"
columns = { id = "uuid", entry = "text" }
"""
CLUSTER_CONFIG = '\n[cluster]\ndatabase = { file = "cluster.url" }\n'
KEYS = {
    "owner": ["--user", "local", "--servers", "yard,*", "--routes", "commerce"],
    "ann": ["--servers", "collections,commerce", "--deny", "delete_*", "--expires", "36500d"],
    "reader": ["--user", "bob", "--servers", "collections", "--allow", "*_diary", "--allow", "list_*"],
    "metered": ["--servers", "grower", "--rate", "10/day"],
    "expired": ["--expires", "1s"],
    "revoked": [],
}
PACKAGE = {
    "package.json": {"name": "bulb", "version": "1.0.0", "main": "index.ts"},
    "index.ts": 'export function brew(): string {\n  return "two pinches of saffron";\n}\n\n'
    'export function spill(): never {\n  throw new Error("spilt");\n}\n',
}
# The example of RFC 7636.
VERIFIER, CHALLENGE = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


class ReleaseHome(Home):
    """A home that is run by the release's binary."""

    def __init__(self, binary: Path, path: Path) -> None:
        super().__init__(path, shared_cache=False)
        self.binary = binary

    def command(self, *args: object) -> list[str]:
        return [str(self.binary), *super().command(*args)[1:]]


def set_up(home: Home, scratch: Path) -> dict[str, str]:
    """Adds plugins, a secret, switches and keys, and returns the keys' tokens."""
    component = scratch / "grower.wasm"
    component.write_bytes(wasmtime.wat2wasm((ROOT / "tests/components/greedy.wat").read_text()))
    shutil.copy(component, home.path / "plugins/spare.wasm")
    # The source's absolute path is stored, and names the copy. This one says nothing of the machine.
    home.run("install", f"/proc/self/cwd/{component.name}", cwd=scratch)
    home.run("grant", "commerce", "net", SECRET_HOST)
    home.run("secret", "set", "commerce", "seller", "--to", SECRET_HOST, input=SECRET)
    payload(home.call("yard-disable_server", {"server": "spare"}, "--admin"))
    payload(home.call("yard-set_title", {"server": "collections", "title": "Tâches"}, "--admin"))
    return {name: home.key(name, *flags) for name, flags in KEYS.items()}


def fill_collections(server: HttpServer, tokens: dict[str, str]) -> None:
    def call(key: str, tool: str, **arguments: object) -> None:
        payload(server.call(tool, arguments, token=tokens[key]))

    full = {"points": "9007199254740993", "weight": 0.1, "urgent": True, "details": {"tags": ["a", None, 1.5]}}
    call("owner", "create_tasks", fields={"title": 'Plant "tulips" 🌷\n\\', "due": "2027-01-31", **full})
    call("owner", "create_tasks", fields={"title": "Water", "urgent": False, "due": "2027-02-01T09:30:00+01:00"})
    call("owner", "create_tasks", fields={"title": "Weed"})
    call("owner", "update_tasks", id=2, fields={"state": "done"})
    call("owner", "delete_tasks", id=3)
    for key in ("ann", "reader"):
        call(key, "create_diary", fields={"entry": f"Written with the key {key}"})


def fill_commerce(seller: Caller) -> Json:
    """Stores an object of each kind, and in each state."""
    store = seller.store(currency="EUR", support_email="help@example.com", description="Bulbs & more")
    seller.call("configure_donations", store_id=store, suggested_amounts=[500, 1000], message="Thank you")
    seller.call("configure_feedback", store_id=store, prompt="How was it?")
    seller.call("update_store", store_id=seller.store(name="Closed shop"), status="archived")
    order = {"store_id": store, "name": "Bulb", "price": 1900, "max_activations": 2, "idempotency_key": "bulb"}
    product = seller.call("create_product", **order)["product"]
    license_id, key = seller.license(product["id"], customer="buyer@example.com", payment_ref="pay_1")
    revoked_id, revoked_key = seller.license(product["id"], expires_at="2126-01-01")
    seller.call("revoke_license", license_id=revoked_id, approved=True)
    for attempt, code in [(revoked_key, "REVOKED"), (WRONG_KEY, "NOT_FOUND")]:
        assert seller.verdict("activate", attempt, "laptop", product_id=product["id"]) == code
    seller.donation(store, "pay_2", donor="Zoë", message="Keep going")
    seller.rest("PATCH", f"/donations/{seller.donation(store, 'pay_3', 1900, 'JPY')}", {"status": "refunded"})
    seller.feedback(store, rating=4, email="buyer@example.com", product_id=product["id"])
    return {"order": order, "product": product, "license_id": license_id, "key": key, "revoked_key": revoked_key}


def seal(home: Home, server: HttpServer, sale: Json, scratch: Path) -> str:
    """Protects a package for the product, and has a buyer take one seat. Returns the output's folder."""
    workspace = Workspace(home, scratch / "workspace")
    write(workspace.root / "bulb", PACKAGE)
    options = {"level": "licensed", "public_key": sale["product"]["public_key"], "activation_url": ACTIVATION_URL}
    output = workspace.protect("bulb", **options)
    workspace.server.stop()
    activate(Buyer(scratch / "buyer"), output, server, sale["key"], "laptop")
    return str(output.relative_to(workspace.root))


def sign_in(server: HttpServer, key: str) -> Json:
    registration = {"client_name": "App", "redirect_uris": [REDIRECT]}
    client = {"client_id": server.fetch("POST", "/oauth/register", registration).json()["client_id"]}
    request = client | {"redirect_uri": REDIRECT}
    query = request | {"response_type": "code", "code_challenge": CHALLENGE, "code_challenge_method": "S256"}
    decision = urlencode({"key": key, "decision": "allow"})
    consent = server.fetch("POST", f"/oauth/authorize?{urlencode(query)}", decision, FORM)
    code = dict(parse_qsl(urlsplit(consent.headers["Location"]).query))["code"]
    form = request | {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
    return client | server.fetch("POST", "/oauth/token", urlencode(form), FORM).json()


def sign_ins(server: HttpServer, tokens: dict[str, str]) -> Json:
    replaced = sign_in(server, tokens["ann"])
    return {
        "replaced": replaced,
        "current": replaced | refresh(server, replaced).json(),
        "of_revoked_key": sign_in(server, tokens["revoked"]),
    }


def reads(server: HttpServer, tokens: dict[str, str], sale: Json, seller: str) -> list[Json]:
    """Calls that between them show every row, with their answers."""
    lists = ["stores", "products", "licenses", "donations", "feedback", "security_events"]
    calls: list[tuple[str, str, Json]] = [
        ("owner", "list_tasks", {}),
        *((key, "list_diary", {}) for key in ("owner", "ann", "reader")),
        *(("owner", f"yetdapay_list_{kind}", {}) for kind in lists),
        ("ann", "yetdapay_list_stores", {}),
        ("owner", "yetdapay_get_license", {"license_id": sale["license_id"]}),
        ("owner", "yetdapay_get_donation_summary", {}),
        ("owner", "yetdapay_get_usage", {}),
        ("owner", "lookup_delivery_receipt", {"seller": seller}),
        ("owner", "log_stats", {}),
    ]
    return [
        {"key": key, "tool": tool, "arguments": arguments, "answer": answer(server, tool, arguments, tokens[key])}
        for key, tool, arguments in calls
    ]


def use(home: Home, scratch: Path, kept: Path) -> Json:
    """Gives the home a history, keeps its journal's evidence in `kept`, and returns what the tests need to know."""
    tokens = set_up(home, scratch)
    owner = tokens["owner"]

    # The prune takes whole streams, and the first part of this host's.
    server = home.http()
    fill_collections(server, tokens)
    write(kept, {"checkpoint-before-prune.json": home.run("receipts", "checkpoint").stdout})
    cut = boundary()
    sale = fill_commerce(Caller(server, owner))
    Caller(server, tokens["ann"]).store(name="Ann's shop")
    assert server.stop() == 0
    home.run("receipts", "prune", "--before", cut)

    server = home.http()
    seller = Party()
    for _ in range(2):
        publication = {"receipt": countersigned(seller, Party())}
        published = server.call("publish_delivery_receipt", publication, token=owner)
        payload(published)
    output = seal(home, server, sale, scratch)
    signed_in = sign_ins(server, tokens)
    home.run("key", "revoke", "revoked")
    for name in ("revoked", "expired"):
        eventually(lambda name=name: server.post("tools/list", token=tokens[name]).status == 401)
    grown = server.call("grower-tables", token=owner)
    facts = {
        "keys": {name: {"token": token, "access": access(server, token)} for name, token in tokens.items()},
        "anonymous": access(server, None),
        "sign_ins": signed_in,
        "switches": switches(home),
        "installed": {"text": text(grown), "digest": receipt(grown)["digest"]},
        "sale": sale | {"output": output},
        "proven": {"arguments": publication, "result": published},
        "reads": reads(server, tokens, sale, seller.did),
    }
    assert server.stop() == 0

    for name, command in {
        "checkpoint.json": ["checkpoint"],
        "proof.json": ["prove", receipt(published)["request_id"]],
        "export.jsonl": ["export", "--since", payload(published)["published_at"]],
    }.items():
        write(kept, {name: home.run("receipts", *command).stdout})

    # One stream is left without its closing seal.
    server = home.http()
    assert server.call("create_tasks", {"fields": {"title": "Water"}}, token=owner)["isError"]
    server.kill()

    facts["key_list"] = payload(home.call("yard-list_keys", {}, "--admin"))
    facts["figures"] = figures(home)
    write(kept, {"entries.jsonl": home.run("receipts", "list", "--json").stdout})
    return facts | {"frozen_at": int(time.time())}


def modification_times(folder: Path) -> dict[str, int]:
    """Git does not keep these, and the host reads those of secrets and of the journal's segments."""
    return {name: (folder / name).stat().st_mtime_ns for name in sorted(tree(folder))}


def keep(home: Home, scratch: Path, kept: Path, facts: Json) -> None:
    """Copies the home without its compiled code or its hosts' addresses, and the workspace."""
    left_out = shutil.ignore_patterns("cache", "listeners", "cluster.url", "*-shm")
    shutil.copytree(home.path, kept / "home", ignore=left_out)
    for log in (kept / "home/data/logs").glob("*.log"):
        log.write_text(log.read_text().replace(str(home.path), "home").replace(str(scratch), "."))
    facts = facts | {"modified_ns": modification_times(kept / "home")}
    # As one file, so that the project's linters do not take protect's output for source.
    workspace = {name: contents.decode() for name, contents in sorted(tree(scratch / "workspace").items())}
    for name, value in {"facts.json": facts, "workspace.json": workspace}.items():
        write(kept, {name: json.dumps(value, indent=1) + "\n"})


def freeze_single(binary: Path, scratch: Path, kept: Path) -> None:
    with contextlib.closing(ReleaseHome(binary, scratch / "home")) as home:
        facts = use(home.configure(CONFIG), scratch, kept)
    with contextlib.closing(sqlite3.connect(home.path / "data/protect.db")) as database:
        database.executescript(f"UPDATE builds SET workspace = '{WORKSPACE}'; VACUUM")
    keep(home, scratch, kept, facts)


def dump(postgres: Postgres, program: str, *arguments: str) -> str:
    script = subprocess.check_output([postgres.programs / program, *arguments], text=True)
    # Older clients do not know `\restrict`, and every server has its own superuser.
    return re.sub(r"(?m)^(\\(un)?restrict |(CREATE|ALTER) ROLE postgres\b).*\n", "", script)


def freeze_cluster(binary: Path, scratch: Path, kept: Path) -> None:
    with contextlib.closing(Postgres()) as postgres, contextlib.closing(ReleaseHome(binary, scratch / "home")) as home:
        url = home.run("db", "init", postgres.url(), "--name", CLUSTER).stdout.strip()
        write(home.path, {"cluster.url": url})
        facts = use(home.configure(CONFIG + CLUSTER_CONFIG), scratch, kept)
        statement = f"UPDATE {CLUSTER}_protect.builds SET workspace = %s"
        postgres.query(statement, [WORKSPACE], f"{CLUSTER}_plugins")
        roles, *databases = DUMPS
        write(kept, {roles: dump(postgres, "pg_dumpall", "--roles-only", "--dbname", postgres.url())})
        for name in databases:
            write(kept, {name: dump(postgres, "pg_dump", "--create", postgres.url(Path(name).stem))})
    keep(home, scratch, kept, facts | {"password": password(url)})


def refuse_traces(folder: Path, paths: list[Path]) -> None:
    """Fails if a file names one of `paths`, as text or in the hex of a dump."""
    for name, contents in tree(folder).items():
        for path in paths:
            if bytes(path) in contents or bytes(path).hex().encode() in contents:
                sys.exit(f"{name} names {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the release's `toolyard`")
    binary = parser.parse_args().binary.resolve()
    version = subprocess.check_output([binary, "--version"], text=True).split()[1]
    target = Path(__file__).resolve().parent / version
    if target.exists():
        sys.exit(f"{version} is already frozen")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        kept = scratch / "kept"
        freeze_single(binary, scratch / "single", kept / "single")
        freeze_cluster(binary, scratch / "cluster", kept / "cluster")
        shutil.copytree(ROOT / "wit", kept / "wit")
        refuse_traces(kept, [scratch, ROOT, binary.parent])
        shutil.copytree(kept, target)


if __name__ == "__main__":
    main()
