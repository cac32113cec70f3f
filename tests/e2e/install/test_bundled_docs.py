"""The examples of docs/guides/installing.md and docs/guides/grants.md that install bundled plugins."""

import pytest

from support.doc_blocks import run_page
from support.harness import error
from support.sdk_projects import BUILD_SECONDS

pytestmark = pytest.mark.timeout(BUILD_SECONDS)


def test_each_install_is_a_plugin_of_its_own(home, tmp_path):
    run_page("docs/guides/installing.md", home, tmp_path, language="sh bundled")
    assert home.settings()["plugins"] == {
        "files": {"source": "builtin:files"},
        "archive": {"source": "builtin:files", "listed": False},
    }


def test_a_glob_takes_the_place_of_the_toolboxs_own(home, tmp_path):
    home.call("create_posts", {"fields": {"title": "Tulips"}})
    assert "Tulips" in run_page("docs/guides/grants.md", home, tmp_path, language="sh calls")
    assert error(home.call("toolbox-call", {"name": "get_posts", "arguments": {"id": 1}}))["code"] == "NOT_FOUND"
