"""The examples and tables of docs/guides/sign-in.md."""

import re

from support.clustered_hosts import free_port
from support.doc_blocks import example, rows, run_script
from support.harness import payload
from support.protected_servers import CLIENT_SECRET, install
from support.signing_in import OPENS_A_BROWSER

PAGE = "docs/guides/sign-in.md"
ENV = {"TRACKER_SECRET": CLIENT_SECRET} | OPENS_A_BROWSER


def test_the_commands_sign_in_and_out(home, remote, issuer, tmp_path):
    def run(label):
        script = example(PAGE, label).replace("https://mcp.example.com", remote.origin)
        return run_script(script.replace("8400", str(free_port())), home, tmp_path, ENV)

    # An issuer on loopback needs a grant, which a public one would get from the first command.
    install(home, remote, "tracker")
    assert "tracker-whoami" in run("sh")
    run("sh client")
    assert (last := issuer.requests("token")[-1])["client"] == "desk"
    run("sh out")
    assert not issuer.about(last["answer"]["refresh_token"])["active"]


def test_the_config_signs_in_by_itself(home, remote, issuer):
    config = example(PAGE, "toml").replace("https://mcp.example.com", remote.origin)
    home.configure(config.replace("https://auth.example.com", issuer.url))
    assert payload(home.call("tracker-whoami", env=ENV)) == "robot"


def test_every_option_is_documented(home):
    options = re.findall(r"(?m)^ +(--[\w-]+)", home.run("login", "-h").stdout.split("Global options")[0])
    assert [row[0].strip("`").split()[0] for row in rows(PAGE, "`toolyard login`")] == options
