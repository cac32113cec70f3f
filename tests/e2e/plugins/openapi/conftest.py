import contextlib
import socket
import subprocess
import sys

import pytest

from support.harness import ROOT
from support.outside_servers import Origin


@pytest.fixture(scope="session")
def shop():
    """The URL of the FastAPI application."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, ROOT / "tests/applications/fastapi/app.py", str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    yield url
    process.kill()
    process.wait()


@pytest.fixture(scope="module")
def api():
    """A mock API that a module's tests share."""
    with contextlib.closing(Origin()) as origin:
        yield origin
