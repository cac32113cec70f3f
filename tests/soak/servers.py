"""Upsets for the MCP servers behind the hosts: a process, a component and a remote one.

Each stops a write that has taken effect but is not answered, so the ledger notices if the host sends it again.
"""

import contextlib
import os
import signal
import time
from pathlib import Path

import errands
from children import Children, below
from ledger import stored
from upsets import kill

from support.harness import PATIENCE, eventually, payload, receipt
from support.mcp_wire import Client
from support.sandboxed import cancel, code

PR_SET_NAME = 15


class Caller(Client):
    def __init__(self, soak, server, name, token=None):
        super().__init__(server, token=token)
        self.soak, self.name = soak, name

    def begin(self, errand):
        return self.start("tools/call", {"name": errand.tool, "arguments": errand.arguments})

    def begin_a_write(self, errand):
        """Returns the request once its row is stored."""
        sent, (table, value) = self.begin(errand), errand.row
        eventually(lambda: value in stored(self.soak.home.path.parent, table))
        self.soak.ledger.expect_row(table, value)
        return sent

    def run_in_the_process(self, source):
        """What the Python in `source` leaves in `result`."""
        return payload(self.call("confined-run", {"code": source}))

    def give_up(self, sent):
        if self.is_http:
            self.exchanges[-1].hang_up()
        else:
            cancel(self.server, sent)

    def assert_lost(self, sent, wanted="UPSTREAM_UNAVAILABLE"):
        result = self.answer_to(sent)["result"]
        assert code(result) == wanted and receipt(result).get("effects") in ("some", "unknown"), result
        self.soak.ledger.expect_entry(result)

    def assert_served(self, *makers):
        """At the first try."""
        for errand in (make(self.name) for make in makers):
            sent = self.begin(errand)
            self.soak.ledger.check("either, after an upset", errand, self.name, sent, self.answer_to(sent))


@contextlib.contextmanager
def on_both_hosts(soak):
    """Callers whose processes and instances serve no one else meanwhile, so that the others must not notice."""
    with soak.stdio_lock:
        yield [Caller(soak, soak.http, soak.operator.name, soak.operator.token), Caller(soak, soak.stdio, "local")]


def crash_a_process(soak):
    with on_both_hosts(soak) as callers:
        for caller in callers:
            caller.assert_lost(caller.begin_a_write(errands.process_write(caller.name, then="os._exit(1)")))
            caller.assert_served(errands.process_write, errands.process_read)
    soak.ledger.count("Upsets", "processes crashed")


def with_a_thread_named(name, host):
    """The id of that process under `host`. The process itself knows only its id inside the sandbox."""
    for pid in below(host.process):
        with contextlib.suppress(OSError):
            if any(path.read_text().strip() == name for path in Path(f"/proc/{pid}/task").glob("*/comm")):
                return pid
    return None


def kill_a_process(soak):
    name = os.urandom(7).hex()
    waiting = f"libc.prctl({PR_SET_NAME}, b'{name}'); time.sleep(600)"
    with on_both_hosts(soak) as callers:
        for caller in callers:
            sent = caller.begin_a_write(errands.process_write(caller.name, then=waiting))
            os.kill(eventually(lambda caller=caller: with_a_thread_named(name, caller.server)), signal.SIGKILL)
            caller.assert_lost(sent)
            caller.assert_served(errands.process_write, errands.process_read)
    soak.ledger.count("Upsets", "processes killed")


def crash_a_component_server(soak):
    with on_both_hosts(soak) as callers:
        for caller in callers:
            caller.assert_lost(caller.begin_a_write(errands.component_write(caller.name, then=[["crash"]])), "TRAP")
            caller.assert_served(errands.component_write, errands.component_read)
    soak.ledger.count("Upsets", "component servers crashed")


def take_the_remote_server_away(soak):
    """It comes back without its sessions."""
    with on_both_hosts(soak) as callers:
        in_flight = [caller.begin_a_write(errands.remote_write(caller.name, hang=True)) for caller in callers]
        soak.outages_begun += 1
        soak.layout.remote.down()
        try:
            for caller, sent in zip(callers, in_flight, strict=True):
                caller.assert_lost(sent)
                errand = errands.remote_write(caller.name)
                answer = caller.answer_to(caller.begin(errand))
                assert errands.effects_of("UPSTREAM_UNAVAILABLE", answer), answer
                soak.ledger.expect_entry(answer["result"])
                soak.ledger.expect_row(*errand.row, times=0)
                caller.assert_served(errands.echo)
            # So that the steady callers meet the outage too.
            time.sleep(2 if soak.is_long else 0.2)
        finally:
            soak.layout.remote.up()
        for caller in callers:
            caller.assert_served(errands.remote_write, errands.remote_read)
        soak.outages_ended += 1
    soak.ledger.count("Upsets", "remote servers taken away")


def cancel_a_call_to_a_process(soak):
    """The process must be told, and be kept."""
    waiting = "while not cancelled: time.sleep(0.01)"
    with on_both_hosts(soak) as callers:
        for caller in callers:
            caller.run_in_the_process("cancelled.clear()")
            caller.give_up(caller.begin_a_write(errands.process_write(caller.name, then=waiting)))
            eventually(lambda caller=caller: caller.run_in_the_process("result = cancelled"))
            caller.assert_served(errands.process_write, errands.process_read)
    soak.ledger.count("Upsets", "process calls cancelled")


def cancel_a_call_to_a_component_server(soak):
    """A plugin's writes run one at a time, so the next one shows that the cancelled one was stopped."""
    with on_both_hosts(soak) as callers:
        for caller in callers:
            caller.give_up(caller.begin_a_write(errands.component_write(caller.name, then=[["sleep", "600000"]])))
            caller.assert_served(errands.component_write, errands.component_read)
    soak.ledger.count("Upsets", "component calls cancelled")


def cancel_a_call_to_the_remote_server(soak):
    heard_a_cancel = soak.layout.remote.heard_a_cancel
    with on_both_hosts(soak) as callers:
        for caller in callers:
            heard_a_cancel.clear()
            caller.give_up(caller.begin_a_write(errands.remote_write(caller.name, hang=True)))
            assert heard_a_cancel.wait(PATIENCE), "the server was not told"
            caller.assert_served(errands.remote_write, errands.remote_read)
    soak.ledger.count("Upsets", "remote calls cancelled")


def kill_a_host_with_a_process(soak):
    """The process is in a call, and has a child in another session, which would not end with its input."""
    server = soak.home.stdio("--only", "confined")
    caller, children = Caller(soak, server, "local"), Children([server])
    caller.run_in_the_process("import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)")
    caller.begin_a_write(errands.process_write("local", then="time.sleep(600)"))
    children.note()
    kill(soak, server)
    soak.ledger.audit_children(children)
    soak.ledger.count("Upsets", "hosts killed with a process")


ALL = [
    crash_a_process,
    kill_a_process,
    crash_a_component_server,
    take_the_remote_server_away,
    cancel_a_call_to_a_process,
    cancel_a_call_to_a_component_server,
    cancel_a_call_to_the_remote_server,
    kill_a_host_with_a_process,
]
