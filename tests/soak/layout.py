"""The plugins that a soak serves, their config, and the folders and databases beside its home."""

import os

from ledger import SERVER_TABLES
from remote_server import RemoteServer

from support.confined import process
from support.costly_inputs import SLOW_PATTERN, tool_with_pattern
from support.engine_homes import SqliteDatabase
from support.sandboxed import configure, folder
from support.upstream_servers import upstream

UNUSED = {name: {"enabled": False} for name in ("commerce", "protect", "receipt-log")}
DENIED = "probe-env"
QUEUE = 20


def migration(*statements):
    return [{"migrate": list(statements)}]


class Layout:
    """The plugins from `hog` on are there for upsets to misuse. The callers of the others must never notice."""

    def __init__(self, home):
        self.home, self.revision, self.is_archive_read_only = home, 0, False
        self.files, self.forbidden, self.app = (home.path.with_name(name) for name in ("files", "forbidden", "app"))
        for path in (self.files, self.forbidden, self.app):
            path.mkdir()
        (self.files / "plain").touch()
        os.mkfifo(self.files / "pipe")
        (self.app / "notes.txt").write_text("plain")

        self.shop, self.archive = SqliteDatabase(self.app / "shop.db"), SqliteDatabase(self.app / "archive.db")
        self.shop.execute("PRAGMA journal_mode = WAL; CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)")
        self.archive.execute("CREATE TABLE boxes (id INTEGER PRIMARY KEY, label TEXT)")
        for name in ("hasty", "hog", "narrow", "single"):
            home.drop("puppet", name)

        self.servers = home.path.with_name("servers")
        for table in SERVER_TABLES:
            (self.servers / table).mkdir(parents=True)
        for file in ("process/lines", "component/note", "remote/lines"):
            (self.servers / file).touch()
        self.remote = RemoteServer(self.servers / "remote/lines")
        home.drop("command")
        self.write_config()

    def write_config(self):
        configure(
            self.home,
            puppet={
                "sql": True,
                "config": {"init": migration("CREATE TABLE writes (value)"), "revision": self.revision},
            },
            probe={"limits": {"memory": "8MiB"}, "tools": {"deny": [DENIED]}},
            hasty={"limits": {"time": "300ms"}},
            confined=process(dirs=[folder(self.servers / "process", write=True)], read_only=["confined-recall"]),
            command={"dirs": [folder(self.servers / "component", write=True)], "limits": {"time": "2m"}},
            remote=upstream(self.remote.url, read_only=["remote-read"]),
            hog={
                "sql": True,
                "dirs": [folder(self.files, write=True, guest="/files"), folder(self.app, guest="/app")],
                "limits": {"idle": "1s"},
                "config": {
                    "init": migration("CREATE TABLE places (place)", "INSERT INTO places VALUES (0)"),
                    "tools": [tool_with_pattern("match", SLOW_PATTERN)],
                },
            },
            narrow={"limits": {"instances": 1, "time": "2m"}},
            single={
                "dirs": [folder(self.forbidden, write=True, guest="/forbidden")],
                "limits": {"instances": 1, "queue": QUEUE, "time": "2m"},
            },
            shop={
                "source": "builtin:collections",
                "prefix": "shop-",
                "sql": self.shop.path,
                "config": {"tables": ["orders"]},
            },
            archive={
                "source": "builtin:collections",
                "prefix": "archive-",
                "sql": self.archive.path,
                "config": {"tables": ["boxes"], "read_only": self.is_archive_read_only},
            },
            **UNUSED,
        )
