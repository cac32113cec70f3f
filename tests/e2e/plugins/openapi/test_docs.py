"""The page on REST APIs says what the product does."""

import json
import re

import yaml

from support.api_descriptions import description, install
from support.doc_blocks import blocks, named_rows, run_script

PAGE = "docs/reference/openapi.md"
PATHS = {
    "/items/{id}": {"get": {"operationId": "get_item", "security": [{"token": []}]}},
    "/orders": {"get": {"operationId": "list_orders", "tags": ["orders"]}},
    "/issues": {"post": {"operationId": "issues/create", "summary": "Create an issue"}},
}


def test_the_commands_work(home, origin, tmp_path):
    document = description("/", PATHS, components={"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}})
    origin.routes["/openapi.json"] = lambda handler: handler.answer(json.dumps(document).encode())
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(document))
    (tmp_path / "api.github.com.json").write_text(json.dumps(document))
    script = "\n".join(blocks(PAGE, "sh")).replace("https://shop.example.com", origin.url)
    assert "example.com" not in script
    printed = run_script(script, home, tmp_path, {"SHOP_TOKEN": "t0ken"})
    assert all(command in printed for command in re.findall("toolyard (?:grant|secret) .*", script))
    assert [seen.headers["Authorization"] for seen in origin.seen if seen.path == "/items/7"] == ["Bearer t0ken"]
    assert "github-issues_create(" in printed
    assert home.stdio("--only", "shop").tools().keys() == {"shop-get_item", "shop-list_orders"}


def test_every_setting_is_documented(home):
    refusal = install(home, description("/", PATHS), "--config", "unknown=1", check=False).stderr
    assert set(re.findall(r"`(\w+)`", refusal.split("expected")[1])) == named_rows(PAGE, "Settings").keys()
