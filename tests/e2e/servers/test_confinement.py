"""What only a process could try, as root and as an ordinary user."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.bounded_hosts import run_under
from support.confined import (
    SERVER,
    attempt,
    descendants,
    error_inside,
    inside,
    is_alive,
    process,
    serve_process,
)
from support.harness import NODE, eventually, program, run_program
from support.mcp_fixtures import logged
from support.sandboxed import code, configure, folder, said


def test_it_sees_no_other_process_terminal_or_descriptor(place):
    server = place.serve("process")
    seen = inside(server, "result = [name for name in os.listdir('/proc') if name.isdigit()]")
    assert sorted(seen) == ["1", "2"]
    assert error_inside(server, f"os.kill({server.process.pid}, 0)") == "ProcessLookupError"
    assert error_inside(server, "open('/dev/tty')") == "OSError"
    assert inside(server, "result = sorted(os.listdir('/proc/self/fd'))") == ["0", "1", "2", "3"]
    assert inside(server, "result = open('/proc/1/environ').read()") == ""


def test_a_descriptor_that_the_host_inherited_does_not_reach_it(home, tmp_path):
    run_under(home, "sh", "-c", f'exec "$@" 7<{tmp_path}', "sh")
    assert "7" not in inside(serve_process(home), "result = os.listdir('/proc/self/fd')")


def test_only_its_home_and_its_temporary_folders_can_be_written(place):
    server = place.serve("process")
    for path in ["/x", "/usr/x", "/etc/passwd", "/dev/x", "/proc/1/mem", "/proc/sys/kernel/hostname", place.script]:
        assert error_inside(server, f"open('{path}', 'a')") in ("OSError", "PermissionError"), path
    assert error_inside(server, "os.chmod('/dev/null', 0o666)") in ("OSError", "PermissionError")
    name = f"left-by-{server.process.pid}"
    inside(server, f"for at in ['/tmp', '/dev/shm', os.environ['HOME']]: open(at + '/{name}', 'w').close()")
    inside(server, "open('/dev/null', 'w').write('x')")
    assert not Path("/tmp", name).exists()


def test_it_has_no_privilege_and_can_gain_or_leave_none(place):
    server = place.serve("process", dirs=[folder(notes := place.folder(), write=True)])
    status = inside(server, "result = open('/proc/self/status').read()")
    assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status
    assert inside(server, "result = libc.unshare(0x10000000), libc.ptrace(16, 1, 0, 0)") == [-1, -1]
    for setting in ["os.open('/data/a', os.O_CREAT, 0o4755)", "open('/data/b', 'w'); os.chmod('/data/b', 0o4755)"]:
        assert error_inside(server, setting) == "PermissionError"
    assert [file.stat().st_mode & 0o6000 for file in notes.iterdir()] == [0]


@pytest.mark.parametrize("write", [False, True])
def test_a_unix_socket_in_a_granted_folder_is_not_reached(place, write):
    notes = place.folder()
    server = place.serve("process", dirs=[folder(notes, write)])
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram:
        for listener, name in [(stream, "stream"), (datagram, "datagram")]:
            listener.bind(str(notes / name))
            (notes / name).chmod(0o777)
            listener.setblocking(False)
        stream.listen()
        for reaching in [
            "socket(AF_UNIX).connect('/data/stream')",
            "os.chdir('/data'); socket(AF_UNIX).connect('stream')",
            "os.symlink('/data/stream', '/tmp/link'); socket(AF_UNIX).connect('/tmp/link')",
            "socket(AF_UNIX).connect('/proc/self/fd/%d' % os.open('/data/stream', os.O_PATH))",
            f"socket(AF_UNIX).connect('{notes}/stream')",
            "os.link('/data/stream', '/tmp/hard'); socket(AF_UNIX).connect('/tmp/hard')",
            "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '/data/datagram')",
            "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '/data/datagram')",
        ]:
            assert attempt(server, f"from socket import *\n{reaching}").get("isError"), reaching
        for receive in [stream.accept, lambda: datagram.recv(1)]:
            with pytest.raises(BlockingIOError):
                receive()


def test_an_abstract_socket_of_the_hosts_is_not_reached(place):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name := f"\0toolyard-test-{os.getpid()}")
        listener.listen()
        reaching = f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})"
        assert error_inside(place.serve("process"), reaching) == "ConnectionRefusedError"


@pytest.mark.parametrize(
    ("family", "address"),
    [
        ("UNIX", "'/tmp/own'"),
        ("UNIX", "os.environ['HOME'] + '/own'"),
        ("UNIX", "'\\0own'"),
        ("INET", "('127.0.0.1', 0)"),
    ],
)
def test_its_own_sockets_work(place, family, address):
    talking = f"""
from socket import *
listener, near = socket(AF_{family}), socket(AF_{family})
listener.bind({address}); listener.listen()
near.connect(listener.getsockname()); near.send(b'hi')
result = listener.accept()[0].recv(2).decode()"""
    assert inside(place.serve("process"), talking) == "hi"


def test_a_socket_of_another_family_cannot_be_made(place):
    making = "import socket\ntry: socket.socket(socket.AF_VSOCK)\nexcept OSError as error: result = error.errno"
    assert inside(place.serve("process"), making) == errno.EAFNOSUPPORT


def test_its_processes_are_bounded(place):
    server = place.serve("process", limits={"processes": 20})
    forking = "import subprocess; [subprocess.Popen(['sleep', '60']) for _ in range(60)]; time.sleep(5)"
    result = attempt(server, forking)
    # The kernel refuses an ordinary user's, and the host stops root's.
    assert "BlockingIOError" in str(result) or code(result) == "PROCESS_LIMIT"
    assert len(descendants(server.process.pid)) <= 22


@pytest.mark.parametrize(
    "filling",
    [
        "open('/tmp/a', 'wb').writelines(b'x' * 2**20 for _ in range(200))",
        "import subprocess\nfor _ in range(8): subprocess.Popen([sys.executable, '-c', 'a = b\"1\" * 25_000_000; "
        "import time; time.sleep(60)'])",
        "import mmap; shared = mmap.mmap(-1, 200 << 20)\nfor _ in range(200): shared.write(b'x' * 2**20)",
    ],
    ids=["temporary files", "children", "shared memory"],
)
def test_all_of_its_memory_counts(place, filling):
    server = place.serve("process", limits={"memory": "100MiB"})
    assert code(attempt(server, f"{filling}\ntime.sleep(30)")) == "MEMORY_LIMIT", server.log


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_it_dies_with_the_host_and_so_do_its_children(place, ending):
    server = place.serve("process")
    daemon = "import subprocess; subprocess.run(['setsid', '-f', 'sh', '-c', 'trap \"\" TERM HUP; sleep 600'])"
    inside(server, f"{daemon}; import threading; threading.Thread(target=time.sleep, args=[600], daemon=False).start()")
    started = descendants(server.process.pid)
    assert len(started) >= 4
    server.process.send_signal(ending)
    eventually(lambda: not any(map(is_alive, started)), 10)


def test_a_flood_of_output_is_cut_short(home):
    server = serve_process(home, limits={"log": "4KiB", "result": "1MiB"})
    inside(server, "for n in range(20_000): print('line', n, file=sys.stderr)")
    logged(server, "LOG_LIMIT")
    assert len(server.log) < 50_000
    assert code(attempt(server, "while True: print('y')")) == "RESULT_LIMIT"
    assert inside(server, "result = 1") == 1


def test_a_granted_folder_that_becomes_a_link_is_not_mounted(home, tmp_path):
    (inner := tmp_path / "outer/middle/inner").mkdir(parents=True)
    (private := tmp_path / "private/inner").mkdir(parents=True)
    (private / "key").write_text("private")
    server = serve_process(home, dirs=[folder(tmp_path / "outer", write=True), folder(inner, guest="/inner")])
    swapping = f"os.rename('/data/middle', '/data/old'); os.symlink('{private.parent}', '/data/middle'); os._exit(0)"
    attempt(server, swapping)
    assert code(server.call("probe-read_file", {"path": "/inner/key"})) == "UPSTREAM_UNAVAILABLE"


@pytest.fixture
def users_home(tmp_path):
    (home := tmp_path / "user").mkdir()
    (home / ".netrc").write_text("private")
    return home


def test_a_virtual_environment_works_and_brings_nothing_around_it(home, users_home):
    (project := users_home / "project").mkdir()
    (project / ".env").write_text("private")
    run_program(sys.executable, "-m", "venv", "--without-pip", project / ".venv")
    next(project.glob(".venv/lib/*/site-packages")).joinpath("extra.py").write_text("NAME = 'extra'")
    server = serve_process(home, python=project / ".venv/bin/python", host_env={"HOME": str(users_home)})
    assert inside(server, "import extra, ssl, sqlite3; result = extra.NAME") == "extra"
    assert inside(server, f"result = os.listdir('{users_home}') + os.listdir('{project}')") == ["project", ".venv"]


def test_an_interpreter_behind_a_version_managers_shim_is_found(home, users_home):
    for name, script in [
        ("shims/python3", "exit 1"),
        ("bin/pyenv", f'[ "$*" = "which python3" ] && echo {sys.executable}'),
    ]:
        (file := users_home / ".pyenv" / name).parent.mkdir(parents=True)
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
    host_env = {"HOME": str(users_home), "PATH": f"{users_home}/.pyenv/shims:{os.environ['PATH']}"}
    server = serve_process(home, python="python3", host_env=host_env)
    assert inside(server, f"result = sys.prefix, os.path.exists('{users_home}')") == [sys.prefix, False]


def test_a_script_finds_the_node_that_nvm_installed(home, users_home):
    prefix = users_home / ".nvm/versions/node/v22"
    (package := prefix / "lib/node_modules/wrapper").mkdir(parents=True)
    (prefix / "bin").mkdir()
    subprocess.run(["cp", "-L", NODE, prefix / "bin/node"], check=True)
    (package / "cli.js").write_text(
        "#!/usr/bin/env node\n"
        f"console.error(process.execPath, require('fs').readdirSync('{users_home}').join());\nprocess.exit(3);\n"
    )
    (package / "cli.js").chmod(0o755)
    (prefix / "bin/wrapper").symlink_to("../lib/node_modules/wrapper/cli.js")
    env = {"HOME": str(users_home), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    done = configure(home, probe={"command": "wrapper"}).run("tools", "--only", "probe", env=env, check=False)
    assert f"exited with the status 3, after printing: {prefix}/bin/node .nvm" in done.stderr
    assert ".netrc" not in done.stderr


@pytest.mark.parametrize(
    ("bubblewrap", "remedy"),
    [
        (None, "install the package `bubblewrap`"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2", "namespaces"),
    ],
    ids=["missing", "refused"],
)
def test_without_a_working_bubblewrap_nothing_runs_and_the_remedy_is_given(home, tmp_path, bubblewrap, remedy):
    configure(home, probe=process()).run("tools", "--only", "probe")
    (path := tmp_path / "bin").mkdir()
    (path / "true").symlink_to(program("true"))
    if bubblewrap:
        (path / "bwrap").write_text(f"#!/bin/sh\n{bubblewrap}\nexit 1\n")
        (path / "bwrap").chmod(0o755)
    env = {"PATH": str(path)}
    done = home.run("call", "probe-recall", "--only", "probe", env=env, check=False)
    assert done.returncode == 1 and remedy in done.stderr and "probe is unavailable" in done.stdout
    findings = home.run("doctor", "--json", "--only", "probe", env=env, check=False).stdout
    assert '"confinement"' in findings and remedy in findings


def test_a_script_that_is_not_granted_gets_the_command_that_grants_it(home):
    configure(home, probe=process() | {"dirs": []})
    assert f"`toolyard grant probe dir {SERVER.parent}`" in home.run("tools", "--only", "probe", check=False).stderr
    home.run("grant", "probe", "dir", SERVER.parent)
    with contextlib.closing(home):
        assert said(home.call("probe-recall", {}, "--only", "probe")) == ""
