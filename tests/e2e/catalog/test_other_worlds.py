"""Components that were built for other hosts, and that have no tools or are for a later WASI."""

import pytest
import wasmtime

from support.harness import ROOT, text
from support.sandboxed import configure

SEVEN = """
  (core module $code (func (export "seven") (result i32) (i32.const 7)))
  (core instance $running (instantiate $code))
  (func (export "seven") (result u32) (canon lift (core func $running "seven")))
"""


def component(*parts):
    return bytes(wasmtime.wat2wasm(f"(component {' '.join(parts)})"))


@pytest.mark.parametrize(
    "declaration",
    [
        "(type (stream u8))",
        "(type (future))",
        '(import "wasi:cli/stdin@0.3.0" (instance (type $bytes (stream u8)) (export "read" (func (result $bytes)))))',
    ],
)
def test_a_component_of_a_later_wasi_is_called_unsupported(home, declaration):
    home.put("newer", component(declaration, SEVEN))
    complaint = home.run("tools", "--only", "newer", check=False).stderr
    assert "WASI 0.3, which is unsupported" in complaint and "being copied" not in complaint


def test_half_of_such_a_component_may_still_be_being_copied(home):
    home.put("newer", component("(type (stream u8))", SEVEN)[:-9])
    assert "being copied" in home.run("tools", "--only", "newer", check=False).stderr


def test_a_component_with_only_routes_is_served(home):
    home.put("site", bytes(wasmtime.wat2wasm((ROOT / "tests/components/teapot.wat").read_text())))
    token = home.key("visitor", "--routes", "site")
    host = home.http("--only", "site")
    assert host.tools(token=token) == {}
    assert host.fetch("GET", "/plugins/site/", headers={"Authorization": f"Bearer {token}"}).status == 418


def test_a_component_with_no_sdk_gets_its_variables(home):
    home.put("bed", bytes(wasmtime.wat2wasm((ROOT / "tests/components/variables.wat").read_text())))
    configure(home, bed={"env": {"REGION": "north"}})
    assert text(home.call("bed-variables")) == '[["REGION","north"]]'
