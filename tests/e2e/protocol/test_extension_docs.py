"""The examples in docs/reference/tasks.md and docs/guides/skills.md."""

from support.doc_blocks import example, run_page, run_script
from support.harness import eventually
from support.mcp_wire import Client

TASKS, SKILLS = "docs/reference/tasks.md", "docs/guides/skills.md"


def test_the_script_on_the_tasks_page_follows_a_task_to_its_result(home, tmp_path):
    token = home.configure(example(TASKS, "toml")).key("laptop")
    script = example(TASKS, "sh").replace("http://127.0.0.1:8080", home.http("--only", "collections").origin)
    printed = run_script(script, home, tmp_path / "work", {"TOOLYARD_TOKEN": token, "no_proxy": "127.0.0.1"})
    assert printed == '[{"count":0}]\n'


def test_the_skill_on_the_skills_page_is_served_except_to_the_key_shown(home, tmp_path):
    tokens = home.drop("conformance", "hello").key("laptop"), run_page(SKILLS, home, tmp_path / "work").strip()
    server = home.http("--only", "hello")
    laptop, reader = (Client(server, token=token) for token in tokens)
    [skill] = eventually(lambda: laptop.result("skills/list")["skills"])
    assert laptop.result("resources/read", {"uri": skill["uri"]})["contents"][0]["text"] == example(SKILLS, "markdown")
    assert reader.result("skills/list")["skills"] == []
