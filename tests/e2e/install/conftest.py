"""A registry to install from, and the tools around it."""

import contextlib

import pytest

from support.oci_registry import Cosign, Front, Registry


@pytest.fixture(autouse=True)
def docker_config(tmp_path, monkeypatch):
    """Keeps every program away from the user's own credentials."""
    (folder := tmp_path / "docker").mkdir()
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    return folder / "config.json"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with contextlib.closing(Registry(tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture
def repository(registry):
    return registry.repository()


@pytest.fixture
def front(registry):
    with contextlib.closing(Front(registry)) as front:
        yield front


@pytest.fixture(scope="module")
def cosign(tmp_path_factory):
    with contextlib.closing(Cosign(tmp_path_factory.mktemp("cosign"))) as cosign:
        yield cosign
