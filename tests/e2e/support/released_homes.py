"""What `tests/released/freeze.py` and the tests of its output both need: names, and ways to look at a host."""

import json
from urllib.parse import urlencode

from support.commerce_sellers import API, PREFIX
from support.harness import NODE, payload, receipt, run_program
from support.sign_in_flow import FORM

CLUSTER = "toolyard"
# In the order in which they are restored.
DUMPS = ["roles.sql", f"{CLUSTER}.sql", f"{CLUSTER}_plugins.sql"]
# Stands for the workspace's real path, under which protect files its builds.
WORKSPACE = "WORKSPACE"
ACTIVATION_URL = f"https://shop.example.com{API}"
SECRET, SECRET_HOST = "a-secret-for-tests", "backend.example.com"


def answer(server, tool, arguments, token):
    """A call's payload, without the call's own receipt, which commerce adds."""
    found = payload(server.call(tool, arguments, token=token))
    if tool.startswith(PREFIX):
        del found["receipt"]
    return found


def access(server, token):
    """What a credential opens, and as which user."""
    listing = server.post("tools/list", token=token)
    found = {"status": listing.status, "route_status": server.fetch("GET", f"{API}/stores", token=token).status}
    if listing.status == 200:
        found["tools"] = sorted(tool["name"] for tool in listing.json()["result"]["tools"])
        tool = next(name for name in ("list_diary", "log_stats", "grower-tables") if name in found["tools"])
        found["user"] = receipt(server.call(tool, token=token))["caller"]
    return found


def refresh(server, sign_in):
    form = {"grant_type": "refresh_token"} | {name: sign_in[name] for name in ("client_id", "refresh_token")}
    return server.fetch("POST", "/oauth/token", urlencode(form), FORM)


def switches(home):
    servers = payload(home.call("yard-list_servers", {}, "--admin"))["servers"]
    return {server["name"]: {"state": server["state"], "title": server.get("title")} for server in servers}


def figures(home):
    """The overview's figures for each tool, but for the admin tools, which asking for them changes."""
    overview = payload(home.call("yard-overview", {"range": "30d"}, "--admin"))
    return {tool["tool"]: tool for tool in overview["tools"] if not tool["tool"].startswith("yard-")}


def activate(buyer, package, server, key, device):
    """Installs a sealed package and runs its own activation script, with `server` as the seller's host."""
    sealed = buyer.place(package).project / "node_modules/bulb/sealed.json"
    vault = json.loads(sealed.read_text())
    assert vault["api_url"] == ACTIVATION_URL
    sealed.write_text(json.dumps(vault | {"api_url": server.origin + API}))
    buyer.run(NODE, sealed.with_name("activate.cjs"), key, env={"TOOLYARD_DEVICE_ID": device})


def restore_cluster(postgres, frozen, home, password):
    """Loads a release's dump, and points the home at it."""
    for name in DUMPS:
        run_program(postgres.programs / "psql", "-qX", "-v", "ON_ERROR_STOP=1", "-f", frozen / name, postgres.url())
    (home.path / "cluster.url").touch(0o600)
    (home.path / "cluster.url").write_text(postgres.url(CLUSTER, CLUSTER, password))
