"""The remote server of a soak, on loopback."""

import collections
import threading

from support.mcp_fixtures import tool
from support.upstream_servers import Exchange, Mock, saying


class RemoteServer(Mock):
    """Its tools give back `value`. `write` first appends it to the file `lines`, and with `hang` never answers."""

    def __init__(self, lines):
        super().__init__()
        self.pages, self.on_call, self._lines = [[tool("read"), tool("write")]], self._answer, lines
        # A long soak makes too many requests to keep them all.
        self.seen = collections.deque(maxlen=1)
        self._hanging, self.heard_a_cancel = {}, threading.Event()

    def _answer(self, exchange):
        arguments = exchange.params["arguments"]
        if arguments.get("hang"):
            self._hanging[self._call(exchange, exchange.message["id"])] = ended = threading.Event()
        if exchange.params["name"] == "write":
            with self._lines.open("a") as file:
                file.write(f"{arguments['value']}\n")
        if arguments.get("hang"):
            ended.wait()
            exchange.hang_up()
        else:
            exchange.result(saying(arguments["value"]))

    @staticmethod
    def _call(exchange, request_id):
        return exchange.headers["Mcp-Session-Id"], request_id

    def dispatch(self, method, exchange):
        is_a_cancel = method == "notifications/cancelled"
        if is_a_cancel and (ended := self._hanging.pop(self._call(exchange, exchange.params["requestId"]), None)):
            ended.set()
            self.heard_a_cancel.set()
        super().dispatch(method, exchange)

    def up(self):
        self.instead = None
        super().up()

    def down(self):
        # A connection that is being accepted just now stays open.
        self.instead = Exchange.hang_up
        super().down()
        self.connections.clear()
        while self._hanging:
            self._hanging.popitem()[1].set()
