"""The methods and notifications of the Tasks extension."""

import pytest

from support.harness import MODERN
from support.mcp_fixtures import stage_puppet
from support.mcp_wire import SUBSCRIPTION_ID, TRANSPORTS, Client, serve
from support.task_clients import HOLD, LONG_RUNNING, ROOTS, TAKES_TASKS, UNKNOWN, TaskClient


@pytest.fixture(scope="module", params=TRANSPORTS)
def client(request, module_home):
    stage_puppet(module_home, settings=LONG_RUNNING)
    return TaskClient(serve(module_home, request.param))


def test_a_listener_hears_each_change_as_a_poll_would_show_it(client):
    task = client.run(HOLD)
    [key] = client.questions(task)
    wire = Client(client.server, MODERN, TAKES_TASKS)
    listening = wire.start("subscriptions/listen", {"notifications": {"taskIds": [task, "no-such-task"]}})
    assert wire.notified("subscriptions/acknowledged")["notifications"] == {"taskIds": [task]}

    def assert_heard(status):
        heard = wire.receive(lambda message: message.get("params", {}).get("status") == status)
        assert heard["method"] == "notifications/tasks"
        assert heard["params"].pop("_meta") == {SUBSCRIPTION_ID: listening["id"]}
        assert heard["params"] == {
            key: got for key, got in client.get(task).items() if key not in ("_meta", "resultType")
        }

    assert_heard("input_required")
    client.update(task, {key: ROOTS})
    assert_heard("completed")


def test_a_client_that_has_not_declared_tasks_is_told_to(client):
    task = client.run()
    undeclared = TaskClient(client.server, capabilities={})
    listening = undeclared.rpc("subscriptions/listen", {"notifications": {"taskIds": [task]}})
    for refusal in [*undeclared.refusals(task), listening["error"]]:
        assert (refusal["code"], refusal["data"]["requiredCapabilities"]) == (-32021, TAKES_TASKS)


@pytest.mark.parametrize("task", ["nothing", "'; --", "%", "x" * 5000], ids=lambda task: task[:8])
def test_an_id_that_no_task_has_is_unknown(client, task):
    client.run()
    assert client.refusals(task) == [UNKNOWN] * 3


@pytest.mark.parametrize("method", ["tasks/list", "tasks/result"])
def test_the_methods_of_the_older_form_do_not_exist(client, method):
    assert client.rpc(method, {})["error"]["code"] == -32601
