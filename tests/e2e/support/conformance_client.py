"""The client that the conformance suite runs. It uses Toolyard's commands as a person would, and does as they advise.

Its arguments are a folder for homes and the server's URL. The last line that it prints says how far it got.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

from support.harness import Home
from support.mcp_wire import CAN_ANSWER, Client
from support.signing_in import attempt_login, take_hints

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
ENV = {"CLIENT_SECRET": CONTEXT.get("client_secret", "")}
# Only a name: the suite's issuer compares it, and nothing fetches it.
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"
PERSONS_TRIES = 3
CONFIRM = {"elicitation/create": {"action": "accept", "content": {"confirmed": True}}}


def run(home, *args):
    done = home.run(*args, check=False, env=ENV)
    print("$ toolyard", *args, f"\n{done.stdout}{done.stderr}")
    return done.returncode, done.stdout + done.stderr


def login_flags():
    if SCENARIO == "auth/basic-cimd":
        return ["--client-id", CLIENT_DOCUMENT]
    if "client_id" not in CONTEXT:
        return []
    client = ["--client-id", CONTEXT["client_id"], "--client-secret-env", "CLIENT_SECRET"]
    return client + ["--client-credentials"] * ("client-credentials" in SCENARIO)


def log_in(home):
    code, output = attempt_login(home, "up", *login_flags(), env=ENV)
    print(f"$ toolyard login up\n{output}")
    return log_in(home) if code and take_hints(home, output) else code == 0


def sign_in_and_call(home):
    for _ in range(PERSONS_TRIES):
        if not log_in(home):
            return "login failed"
        code, output = run(home, "call", "up-test-tool", "{}")
        if code == 0:
            return "called"
        if "toolyard login up" not in output:
            break
    return "call failed"


def use_everything(home):
    run(home, "grant", "up", "sampling")
    client = Client(home.stdio("--only", "up"), capabilities=CAN_ANSWER)

    def ask(method, params=None):
        answer, _ = client.converse(method, params or {}, CONFIRM)
        print(method, params, answer)
        return answer.get("result", {})

    given = {f"up-{call['name']}": call["arguments"] for call in CONTEXT.get("toolCalls", [])}
    usual = {"up-add_numbers": {"a": 2, "b": 3}, "up-valid_tool": {"region": "north"}, "up-lookup_user": {"id": "7"}}
    for tool in ask("tools/list")["tools"]:
        ask("tools/call", {"name": tool["name"], "arguments": (usual | given).get(tool["name"], {})})
    for resource in ask("resources/list").get("resources", []):
        ask("resources/read", {"uri": resource["uri"]})
    for prompt in ask("prompts/list").get("prompts", []):
        ask("prompts/get", {"name": prompt["name"]})
    print(client.server.log)
    return "called"


def main(folder, url):
    with contextlib.closing(Home(Path(folder) / SCENARIO)) as home:
        code, output = run(home, "install", url, "--name", "up")
        if code:
            return "install failed"
        take_hints(home, output)
        return sign_in_and_call(home) if SCENARIO.startswith("auth/") else use_everything(home)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
