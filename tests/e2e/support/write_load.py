"""Clients that go on making posts with the collections plugin, and remember which were answered as done."""

import contextlib
import http.client
import itertools
import threading

from support.harness import error, eventually, payload, receipt
from support.stored_journal import calls, request_ids


def create(server, title, **options):
    return server.call("create_posts", {"fields": {"title": title}}, **options)


class WriteLoad(contextlib.AbstractContextManager):
    """`done` maps each answered title to its request id. `failures` has the codes, statuses and faults of the rest."""

    def __init__(self, server, token, clients=4):
        self.server, self.token = server, token
        self.done, self.failures = {}, []
        self._numbers, self._over = itertools.count(), threading.Event()
        self._clients = [threading.Thread(target=self._write) for _ in range(clients)]
        for client in self._clients:
            client.start()

    def _attempt(self, title):
        call = {"name": "create_posts", "arguments": {"fields": {"title": title}}}
        try:
            response = self.server.post("tools/call", call, token=self.token)
        except (OSError, http.client.HTTPException) as fault:
            return type(fault).__name__
        if response.status != 200:
            return response.status
        if not (result := response.json().get("result")):
            return response.json()["error"]["code"]
        if result.get("isError"):
            return error(result)["code"]
        self.done[title] = receipt(result)["request_id"]

    def _write(self):
        while not self._over.is_set():
            if failure := self._attempt(f"post {next(self._numbers)}"):
                self.failures.append(failure)
                self._over.wait(0.05)

    def advance(self, count=20):
        """Waits until this many more writes have been answered."""
        goal = len(self.done) + count
        eventually(lambda: len(self.done) >= goal)

    def __exit__(self, *_):
        self._over.set()
        for client in self._clients:
            client.join()


def titles(server, **options):
    """The title of every post."""
    found = []
    while page := payload(server.call("list_posts", {"limit": 100, "offset": len(found)}, **options)):
        found += [post["title"] for post in page]
    return found


def assert_nothing_is_lost(done, stored, home):
    """Each answered write is stored once, and journaled once as a success."""
    assert len(stored) == len(set(stored))
    assert done.keys() - set(stored) == set()
    journaled = request_ids(calls(home, "--tool", "create_posts", "--outcome", "ok"))
    assert len(journaled) == len(set(journaled))
    assert set(done.values()) - set(journaled) == set()
