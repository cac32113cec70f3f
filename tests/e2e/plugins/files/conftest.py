"""One host for each module, whose tests stay apart by having a folder each."""

import tempfile
from pathlib import Path

import pytest

from support.file_tools import serve_files


@pytest.fixture(scope="module")
def granted(tmp_path_factory):
    return tmp_path_factory.mktemp("granted")


@pytest.fixture(scope="module")
def server(module_home, granted):
    return serve_files(module_home, {"host": granted, "write": True})


@pytest.fixture
def folder(granted):
    return Path(tempfile.mkdtemp(dir=granted))
