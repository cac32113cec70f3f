"""The clients of a soak. Each function makes one visit, and is called again and again."""

import contextlib
import http.client
import json
import random
import socket
import struct

import errands
from upsets import Key

from support.harness import MODERN, request

LEGACY = "2025-03-26"
LOCAL = Key("local", token="")


def call(errand, revision):
    return request("tools/call", {"name": errand.tool, "arguments": errand.arguments}, revision)


def send(soak, connection, key, message, revision, session=None):
    headers = soak.http.headers_for(message, revision) | {"Authorization": f"Bearer {key.token}"}
    connection.request("POST", "/mcp", json.dumps(message), headers | ({"Mcp-Session-Id": session} if session else {}))


class RevokedError(Exception):
    """The key was revoked during the visit, which ends it."""


def exchange(soak, connection, key, message, revision, session=None):
    try:
        send(soak, connection, key, message, revision, session)
        response = connection.getresponse()
        body = response.read()
    except (ConnectionError, http.client.HTTPException):
        if key.is_revoked:
            raise RevokedError from None
        raise
    if response.status == 401 and key.is_revoked:
        raise RevokedError
    assert response.status == 200, (response.status, body)
    return json.loads(body), response.headers


def check(soak, way, errand, key, sent, answer, ended):
    """`ended` is what `soak.ended` gave before the call was sent."""
    effects, was_reconfigured = errands.revocation_effects(answer), soak.edits_begun > ended.edits
    was_away = errand.runtime == "remote" and soak.outages_begun > ended.outages
    # A new config stops only calls that have not started, and a revoked key stops any.
    if effects and (key.is_revoked or effects == "none" and was_reconfigured and errand.tool.startswith("puppet-")):
        soak.ledger.expect_stopped("Calls that were revoked", errand, effects)
    elif was_away and (effects := errands.effects_of("UPSTREAM_UNAVAILABLE", answer)):
        soak.ledger.expect_stopped("Calls that met an outage", errand, effects)
        soak.ledger.expect_entry(answer["result"])
    else:
        soak.ledger.check(way, errand, key.name, sent, answer)


@contextlib.contextmanager
def visit(soak):
    with contextlib.suppress(RevokedError), contextlib.closing(soak.http.connect()) as connection:
        yield connection, random.choice(soak.keys)


def over_http(soak):
    with visit(soak) as (connection, key):
        for errand in errands.choose(random, key.name, 20):
            soak.pace.wait()
            sent, ended = call(errand, MODERN), soak.ended()
            check(soak, "HTTP", errand, key, sent, exchange(soak, connection, key, sent, MODERN)[0], ended)


def in_a_session(soak):
    """An older client, which sends batches."""
    with visit(soak) as (connection, key):
        offer = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "soak", "version": "1"}}
        session = exchange(soak, connection, key, request("initialize", offer), None)[1]["Mcp-Session-Id"]
        for _ in range(3):
            chosen = errands.choose(random, key.name, 6)
            soak.pace.wait(len(chosen))
            batch, ended = [call(errand, LEGACY) for errand in chosen], soak.ended()
            answers = {each["id"]: each for each in exchange(soak, connection, key, batch, LEGACY, session)[0]}
            for errand, sent in zip(chosen, batch, strict=True):
                check(soak, "HTTP, in a batch", errand, key, sent, answers.get(sent["id"]), ended)
        # The host keeps an unended session for a day, which within the soak would look like a leak.
        ending = {"Authorization": f"Bearer {key.token}", "Mcp-Session-Id": session}
        connection.request("DELETE", "/mcp", headers=ending)
        connection.getresponse().read()


def over_stdio(soak):
    chosen = errands.choose(random, "local", 8)
    soak.pace.wait(len(chosen))
    in_flight = [call(errand, MODERN) for errand in chosen]
    with soak.stdio_lock:
        ended = soak.ended()
        for sent in in_flight:
            soak.stdio.send(sent)
        for errand, sent in zip(chosen, in_flight, strict=True):
            check(soak, "stdio", errand, LOCAL, sent, soak.stdio.answer_to(sent), ended)
        assert not soak.stdio.unclaimed, f"no one asked for {soak.stdio.unclaimed}"


def vanish_from_http(soak):
    soak.pace.wait(20)
    moment = random.choice(["in mid-request", "in mid-call", "in mid-answer", "while listening"])
    revision = MODERN if moment == "while listening" else random.choice([MODERN, LEGACY])
    with visit(soak) as (connection, key):
        message = {
            "in mid-call": request("tools/call", errands.abandoned(key.name), revision),
            "in mid-answer": call(errands.echo(key.name, 20_000), revision),
            "while listening": request("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, MODERN),
        }.get(moment)
        if message:
            send(soak, connection, key, message, revision)
            connection.sock.recv(1)
        else:
            connection.request("POST", "/mcp", "{", {"Authorization": f"Bearer {key.token}", "Content-Length": "99"})
        # Half of them reset the connection, and the rest close it.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", random.getrandbits(1), 0))
    soak.ledger.count("Clients that vanished", moment)
