"""`receipts list -n N`, which reads the streams backwards, against the whole listing, which reads them forwards."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.sandboxed import start
from support.stored_journal import boundary

USERS = ["ann", "anna", "zoë", 'o"neil', "corp\\bob"]


@pytest.fixture(scope="module")
def times(module_home):
    """Fills the journal from hosts that run at once, one that crashes in a write, and one that is still in one."""
    home, only = module_home.drop("echo").drop("puppet"), ("--only", "echo,puppet")
    home.configure('[plugins.puppet]\nlimits = { time = "10m" }\n')
    tokens = [home.key(f"key{index}", "--user", user) for index, user in enumerate(USERS)]
    hosts = [home.http(*only) for _ in range(3)]

    def work(host):
        for token in tokens:
            host.call("echo-echo", {"text": "hi"}, token=token)
            host.call("echo-echo", {"text": 5}, token=token)
            host.call("puppet-write", {"steps": []}, token=token)
            host.call("puppet-write", {"steps": [{"fail": ["NO", "no"]}]}, token=token)
            host.call("puppet-read", {"steps": []}, token=token)

    def all_work():
        with ThreadPoolExecutor() as pool:
            list(pool.map(work, hosts))
        return boundary()

    early = all_work()
    crashing, busy = home.stdio(*only), home.stdio(*only)
    for host in (crashing, busy):
        start(host, "puppet-write", {"sleep": 600_000})
    crashing.kill()
    late = all_work()
    home.key("latecomer")
    home.call("echo-echo", {"text": "hi"}, *only)
    all_work()
    for host in hosts:
        host.stop()
    return {"early": early, "late": late}


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--json",
        *(f"--caller {user}" for user in [*USERS, "local"]),
        "--server echo",
        "--server puppet",
        "--tool puppet-w*",
        *(f"--outcome {outcome}" for outcome in ["ok", "error", "refused", "unknown", "running"]),
        "--kind tool_call",
        "--kind key_added",
        "--since {late}",
        "--until {early}",
        "--since {early} --until {late}",
        "--caller zoë --server puppet --outcome error --until {late}",
    ],
)
def test_a_limit_gives_the_end_of_the_whole_listing(module_home, times, flags):
    def listing(*more):
        return module_home.run("receipts", "list", *flags.format(**times).split(), *more).stdout.splitlines()

    # The whole listing leaves an unfinished write at the end of its stream, while a limit goes by time.
    whole = sorted(listing(), key=lambda line: json.loads(line)["at"] if "--json" in flags else line.split()[0])
    assert whole
    for count in (1, 2, 7, 40, len(whole), len(whole) + 1):
        assert listing("-n", count) == whole[-count:], count


def test_a_limit_of_zero_lists_nothing(module_home, times):
    assert module_home.entries("-n", 0) == []
