"""Fills a home with many of something, sooner than its commands and tools would."""

import contextlib
import hashlib
import json
import secrets
import shutil
import sqlite3
import subprocess

from support.harness import GUESTS, payload, request

NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rows)"
TOOLS_EACH = 10
ECHO = """
[[plugins.{plugin}.config.tools]]
name = "echo{number}"
description = "Returns the arguments that it is given."
annotations.readOnlyHint = true
inputSchema.type = "object"
inputSchema.required = ["text"]
inputSchema.properties.text = {{ type = "string", description = "The text for tool {number} of {plugin}" }}
"""


def many_keys(home, count):
    """Returns their tokens."""
    home.key("model")
    stored = json.loads((home.path / "keys.json").read_text())
    tokens = [f"yard_{number:08x}_{secrets.token_urlsafe(32)}" for number in range(count)]
    stored["keys"] = [
        stored["keys"][0] | {"id": token[5:13], "name": token[5:13], "hash": hashlib.sha256(token.encode()).hexdigest()}
        for token in tokens
    ]
    (home.path / "keys.json").write_text(json.dumps(stored))
    return tokens


def many_entries(home, count):
    """Journals this many calls of echo, from one process."""
    line = json.dumps(request("tools/call", {"name": "echo-echo", "arguments": {"text": "hello"}})).encode() + b"\n"
    command = home.drop("echo").command("serve", "--only", "echo")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as host:
        # Few enough at once that the answers fit in the pipe.
        for start in range(0, count, 50):
            numbers = range(start, min(start + 50, count))
            host.stdin.write(b"".join(line.replace(b'"id": ', b'"id": %d' % (number + 1)) for number in numbers))
            host.stdin.flush()
            for _ in numbers:
                assert b'"ok":true' in (answer := host.stdout.readline()), answer


def padded(code, padding):
    """The same component with a custom section, and so with another digest."""
    section = b"\x07padding" + padding
    length = bytes(len(section) >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
    return code + b"\x00" + length + section


def many_plugins(bench, count):
    """A home with this many different components, and the names of their tools, which echo.

    Each has its own copy of one compilation, since compiling them all would take minutes.
    """
    home, code = bench.home(shared_cache=False), (GUESTS / "puppet.wasm").read_bytes()
    home.drop("puppet").run("tools", "--only", "puppet")
    (home.path / "plugins/puppet.wasm").unlink()
    digest = hashlib.sha256(code).hexdigest()
    [compiled] = (home.path / "cache").glob(f"{digest}-*")
    names, config = [f"p{number}" for number in range(count)], []
    for name in names:
        (home.path / f"plugins/{name}.wasm").write_bytes(variant := padded(code, name.encode()))
        shutil.copy(compiled, home.path / "cache" / compiled.name.replace(digest, hashlib.sha256(variant).hexdigest()))
        config.append(f'[plugins.{name}]\ntools = {{ allow = ["{name}-echo*"] }}')
        config += [ECHO.format(plugin=name, number=number) for number in range(TOOLS_EACH)]
    home.configure("\n".join(config))
    return home, [f"{name}-echo{number}" for number in range(TOOLS_EACH) for name in names]


def _insert(home, plugin, statements, **values):
    home.run("tools", "--only", plugin)
    with contextlib.closing(sqlite3.connect(home.path / f"data/{plugin}.db")) as database, database:
        database.execute("PRAGMA cache_size = -500000")
        for statement in statements:
            database.execute(f"{NUMBERS} {statement}", values)
    return values


def many_posts(home, rows):
    insert = "INSERT INTO posts (title, body) SELECT 'Post ' || n, 'The body of post ' || n FROM numbers"
    return _insert(home, "collections", [insert], rows=rows)


def many_receipts(home, rows):
    """Returns a value that each kind of lookup finds."""
    insert = """INSERT INTO entries (receipt_id, seller, buyer, file_sha256, published_at, receipt)
        SELECT printf('urn:uuid:%036d', n), 'did:key:seller' || (n % 100), 'did:key:buyer' || n,
        printf('%064d', n), '2027-01-01T00:00:00Z', '{"padding":"' || hex(zeroblob(100)) || '"}' FROM numbers"""
    _insert(home, "receipt-log", [insert], rows=rows)
    return {"file_sha256": f"{77:064}", "receipt_id": f"urn:uuid:{77:036}", "seller": "did:key:seller7"}


def many_sales(home, rows):
    """One store with this many licences, donations and messages. Returns it, its product, and a licence and key."""
    store = payload(home.call("yetdapay_create_store", {"name": "Shop"}))["store"]["id"]
    product = payload(home.call("yetdapay_create_product", {"store_id": store, "name": "App"}))["product"]["id"]
    issued = payload(home.call("yetdapay_issue_license", {"product_id": product}))
    home.call("yetdapay_validate_license", {"license_key": "wrong", "product_id": product})
    statements = [
        """INSERT INTO licenses (created_at, id, seller, store_id, product_id, key_hash, key_hint, max_activations,
           revoked_at) SELECT n, 'license_' || n, 'local', :store, :product, randomblob(32), 'ABCD', 3,
           CASE WHEN n <= 100 THEN n END FROM numbers""",
        """INSERT INTO donations (created_at, id, seller, store_id, amount, currency, payment_ref, status)
           SELECT n, 'donation_' || n, 'local', :store, 500, 'USD', 'pay_' || n, 'received' FROM numbers""",
        """INSERT INTO feedback (created_at, id, seller, store_id, message, status)
           SELECT n, 'feedback_' || n, 'local', :store, 'Thanks', 'read' FROM numbers""",
    ]
    made = _insert(home, "commerce", statements, rows=rows, store=store, product=product)
    return made | {"license": issued["license"]["id"], "key": issued["license_key"]}
