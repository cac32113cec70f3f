"""Has `puppet` run statements, given as text or as text and parameters, beside its other steps."""

from support.harness import payload
from support.postgres_server import query
from support.sandboxed import read, serve, start, write


def step(given):
    if isinstance(given, tuple):
        return {"sql_with": [given[0], given[1:]]}
    return {"sql": given} if isinstance(given, str) and given not in ("trap", "spin") else given


def attempt(given):
    """A step whose failure does not end the call."""
    return {"try": step(given)}


def cell(result):
    """The only cell of a call's last statement."""
    [row] = payload(result)
    [value] = row.values()
    return value


class Puppet:
    def __init__(self, server, url=None, **options):
        self.server, self.url, self.options = server, url, options

    @classmethod
    def on(cls, home, url, **limits):
        return cls(serve(home, "puppet", sql=url, limits=limits), url)

    def read(self, *steps):
        return read(self.server, *map(step, steps), **self.options)

    def write(self, *steps):
        return write(self.server, *map(step, steps), **self.options)

    def start(self, tool, *steps):
        return start(self.server, f"{self.options.get('plugin', 'puppet')}-{tool}", *map(step, steps))

    def column(self, statement):
        """As another client of the database sees it."""
        return [value for (value,) in query(self.url, statement)]

    def sleepers(self):
        return self.column("SELECT pid FROM pg_stat_activity WHERE usename = user AND wait_event = 'PgSleep'")
