"""A client that takes tasks, and a `puppet` whose two tools are long-running."""

from support.harness import HttpServer, eventually
from support.mcp_fixtures import steps
from support.mcp_wire import CAN_ANSWER
from support.sandboxed import said

TAKES_TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
# Settings for `puppet`.
LONG_RUNNING = 'long_running = ["puppet-read", "puppet-write"]\n'
# A step that holds a task until it is given `ROOTS`, and then has that as its result.
HOLD = {"ask": ["where", "roots/list", {}]}
ROOTS = {"roots": [{"uri": "file:///project"}]}
UNKNOWN = {"code": -32602, "message": "there is no such task, or it is no longer kept"}


class TaskClient:
    """A client of 2026-07-28. Over HTTP, each of its requests has a connection of its own."""

    def __init__(self, server, token=None, capabilities=CAN_ANSWER | TAKES_TASKS):
        self.server, self.token, self.capabilities = server, token, capabilities

    def rpc(self, method, params):
        options = {"capabilities": self.capabilities}
        if isinstance(self.server, HttpServer):
            options |= {"token": self.token, "headers": {"Mcp-Name": params["taskId"]} if "taskId" in params else {}}
        return self.server.rpc(method, params, **options)

    def result(self, method, params):
        answer = self.rpc(method, params)
        assert "result" in answer, answer
        return answer["result"]

    def start(self, params):
        """The id of the task that this `tools/call` becomes."""
        created = self.result("tools/call", params)
        assert created["resultType"] == "task", created
        return created["taskId"]

    def run(self, *script, tool="puppet-read"):
        return self.start(steps(*script, tool=tool))

    def get(self, task):
        return self.result("tasks/get", {"taskId": task})

    def when(self, task, status):
        """The task, once it has this status. It must not end in another."""

        def reached():
            seen = self.get(task)
            assert seen["status"] in (status, "working", "input_required"), seen
            return seen["status"] == status and seen

        return eventually(reached)

    def outcome(self, task):
        """The tool's result, failed or not."""
        return self.when(task, "completed")["result"]

    def said(self, task):
        return said(self.outcome(task))

    def questions(self, task):
        return self.when(task, "input_required")["inputRequests"]

    def update(self, task, answers):
        return self.result("tasks/update", {"taskId": task, "inputResponses": answers})

    def answer(self, task, answer=ROOTS):
        """Waits for the task's one question, and answers it."""
        [key] = self.questions(task)
        self.update(task, {key: answer})

    def cancel(self, task):
        return self.result("tasks/cancel", {"taskId": task})

    def refusals(self, task, answers=None):
        """The error, if any, that each of the three methods gives."""
        methods = {"get": {}, "update": {"inputResponses": answers or {}}, "cancel": {}}
        return [self.rpc(f"tasks/{name}", {"taskId": task} | more).get("error") for name, more in methods.items()]
