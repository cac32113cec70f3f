"""OpenAPI descriptions, made up or published in packages, and the installing of them."""

import json
import re

import yaml

from support.doc_blocks import run_script
from support.published_servers import npm_installed

# Each has its package, the version, and the file in it. Their servers are never granted.
PUBLISHED = {
    "github": ("@octokit/openapi", "24.0.0", "generated/api.github.com.json"),
    "blockfrost": ("@blockfrost/openapi", "0.1.93", "openapi.yaml"),
    "directus": ("@directus/specs", "15.2.0", "dist/openapi.json"),
    "rclone": ("rclone-openapi", "1.75.0", "openapi.yaml"),
}
METHODS = {"get", "head", "options", "post", "put", "patch", "delete"}


def published(name):
    package, version, file = PUBLISHED[name]
    return npm_installed(f"description-{name}", {package: version}) / "node_modules" / package / file


def operations_in(file):
    """Each one as `METHOD /path`."""
    parsed = json.loads(file.read_bytes()) if file.suffix == ".json" else yaml.load(file.read_bytes(), yaml.CSafeLoader)
    return [f"{key.upper()} {path}" for path, item in parsed["paths"].items() for key in item if key in METHODS]


def operation_of(tool):
    """The `METHOD /path` that ends a tool's description."""
    return re.search(r"(?m)^\(([A-Z]+ /.*?)(, deprecated)?\)$", tool["description"])[1]


def description(server, paths, **more):
    info = {"title": "Test", "version": "1"}
    return {"openapi": "3.0.3", "info": info, "servers": [{"url": server}], "paths": paths, **more}


def gets(*names):
    """The paths of a description with one GET for each name."""
    return {f"/{name}": {"get": {"operationId": name}} for name in names}


def json_body(schema):
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def install(home, document, *flags, name="api", **options):
    """Saves a description beside the home, and installs it."""
    (file := home.path.with_name(f"{name}.json")).write_text(json.dumps(document))
    return home.run("install", f"openapi:{file}", *flags, **options)


def printed_commands(done):
    """The commands that `install` offers for what the plugin wants."""
    return re.findall(r"(?m)  (toolyard (?:grant|secret) .*)$", done.stdout)


def obey(home, done, secret="{}-value"):
    """Runs those commands as they were printed. A secret's value is `secret`, with its name in the braces."""
    lines = []
    for command in printed_commands(done):
        words = command.split()
        lines.append(f"echo '{secret.format(words[4])}' | {command}" if words[1] == "secret" else command)
    run_script("\n".join(lines), home, home.path.parent)


def serve(home, document, *flags):
    """A host with only this description, as the plugin `api`, which has what it wants."""
    obey(home, install(home, document, *flags))
    return home.stdio("--only", "api")
