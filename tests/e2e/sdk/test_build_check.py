"""`toolyard build` loads what it has built, as the home would."""

import pytest

from support.sandboxed import configure
from support.sdk_projects import ENV, case, lend_tools

NEEDS_A_DATABASE = """\
import { Plugin, sql } from "@toolyard/sdk";

const plugin = new Plugin({ wants: { sql: true } });
plugin.onInit(() => {
  console.log("starting");
  sql.migrate("notes", ["CREATE TABLE notes (id {{id}})"]);
});
plugin.registerTool("count", {}, () => sql.value("SELECT count(*) FROM notes"));
export default plugin;
"""


@pytest.mark.parametrize("language", [case("js")])
def test_a_plugin_is_checked_with_the_homes_grants(home, tmp_path, tmp_path_factory, language):
    home.run("new", project := tmp_path / "hello", "--lang", language)
    lend_tools(project, language, tmp_path_factory)
    (project / "main.js").write_text(NEEDS_A_DATABASE)
    printed = configure(home, hello={"sql": True}).run("build", project, env=ENV).stderr
    assert "with hello-count" in printed and "LOG_LIMIT" not in printed and "grant" not in printed
    assert (home.path / "data/hello.db").exists()
