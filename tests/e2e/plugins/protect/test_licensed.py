"""From a product to a buyer who runs the code: `licensed`, with commerce on a loopback host."""

import json
import re
import shutil

import pytest

from support.commerce_sellers import API, WRONG_KEY, Backend, stored_bytes
from support.harness import NODE
from support.protected_packages import Buyer, pinned, tree, write

RECIPE = "two pinches of saffron"
FILES = {
    "index.ts": 'export { brew } from "./lib/récipe";\nexport const free: string = "water";\n',
    "lib/récipe.ts": f'export function brew(): string {{ return "{RECIPE}"; }}\n',
    "legacy.cjs": 'exports.brew = () => "cold";\n',
    "cli.ts": '#!/usr/bin/env node\nimport { brew } from "./index.js";\nconsole.log(brew());\n',
}
BREW = 'import { brew } from "bulb"; console.log(brew())'


class Sale:
    """A product, and a package that is protected for it."""

    def __init__(self, workspace, backend, seller, files=FILES, fields=None, **options):
        self.workspace, self.seller = workspace, seller
        self.product = seller.call("create_product", store_id=seller.store(), name="Bulb")["product"]
        self.options = dict(
            level="licensed", public_key=self.product["public_key"], activation_url=backend.server.origin + API
        )
        self.options |= options
        self.path = workspace.package(files, **fields or dict(main="index.ts", bin="cli.ts"))
        self.output = workspace.protect(self.path, **self.options)
        self.license_id, self.key = self.issue()

    def issue(self, **fields):
        return self.seller.license(self.product["id"], max_activations=1, **fields)

    def devices(self):
        found = self.seller.call("get_license", license_id=self.license_id)["devices"]
        return [device["device_id"] for device in found]

    def revoke(self):
        self.seller.call("revoke_license", license_id=self.license_id, approved=True)

    def release_version_2(self):
        package = json.loads((self.workspace.root / self.path / "package.json").read_text()) | {"version": "2.0.0"}
        changes = {"package.json": package, "lib/récipe.ts": FILES["lib/récipe.ts"].replace("two", "three")}
        write(self.workspace.root / self.path, changes)
        return self.workspace.protect(self.path, **self.options)

    def deliver(self, customer):
        return customer.place(self.output).project / "node_modules/bulb"


def activate(customer, *arguments, **options):
    return customer.run(NODE, "node_modules/bulb/activate.cjs", *arguments, **options)


def reinstall(customer, output, **options):
    shutil.rmtree(customer.project / "node_modules")
    customer.install(output, **options)


@pytest.fixture
def sale(workspace, backend, seller):
    return Sale(workspace, backend, seller)


def test_a_buyer_activates_and_then_runs_and_reinstalls_with_the_seller_gone(workspace, home, customer):
    backend = Backend(home)
    sale = Sale(workspace, backend, backend.seller())
    customer.install(sale.output)
    assert "not activated" in customer.script(BREW, check=False).stderr
    activate(customer, sale.key)
    assert len(sale.devices()) == 1
    backend.server.stop()

    assert customer.script(BREW).stdout == customer.run(customer.command("bulb")).stdout == RECIPE + "\n"
    reinstall(customer, sale.output)
    assert customer.value('[require("bulb").brew(), require("bulb/legacy.cjs").brew()]') == [RECIPE, "cold"]


def test_an_upgrade_unseals_itself_on_the_same_seat(sale, customer):
    activate(customer.install(sale.output), sale.key)
    seats = sale.devices()
    customer.install(sale.release_version_2())
    assert customer.script(BREW).stdout == "three pinches of saffron\n"
    assert sale.devices() == seats


def test_the_device_keeps_its_seat_when_the_cache_is_lost(sale, customer):
    sale.deliver(customer)
    activate(customer, sale.key)
    seats = sale.devices()
    (cached,) = (customer.home / "data").rglob("*.json")
    assert cached.stat().st_mode & 0o777 == 0o600
    cached.unlink()
    activate(customer, sale.key)
    assert sale.devices() == seats


def test_the_environment_can_give_the_licence_and_the_device(sale, customer):
    customer.install(sale.output, env={"BULB_LICENSE_KEY": sale.key, "TOOLYARD_DEVICE_ID": "ci"})
    assert customer.script(BREW).stdout == RECIPE + "\n"
    assert sale.devices() == ["ci"]


def test_a_second_device_waits_for_the_first_to_release_its_seat(sale, customer, tmp_path):
    second, elsewhere = Buyer(tmp_path / "second"), {"TOOLYARD_DEVICE_ID": "second"}
    sale.deliver(customer), sale.deliver(second)
    activate(customer, sale.key)
    assert "TOO_MANY_ACTIVATIONS" in activate(second, sale.key, env=elsewhere, check=False).stderr
    activate(customer, "--release")
    activate(second, sale.key, env=elsewhere)
    assert sale.devices() == ["second"]


@pytest.mark.parametrize(
    ("key", "said"),
    [
        (lambda sale: WRONG_KEY, "NOT_FOUND"),
        (lambda sale: "nonsense", "NOT_FOUND"),
        (lambda sale: sale.seller.license()[1], "NOT_FOUND"),
        (lambda sale: sale.revoke() or sale.key, "REVOKED"),
        (lambda sale: "", "give your licence key"),
    ],
    ids=["wrong", "malformed", "another product's", "revoked", "none"],
)
def test_a_bad_key_unseals_nothing(sale, customer, key, said):
    installed = sale.deliver(customer)
    done = activate(customer, key(sale), check=False)
    assert done.returncode == 1 and said in done.stderr
    assert tree(installed) == tree(sale.output) and tree(customer.home) == {} and sale.devices() == []


def test_revoking_stops_upgrades_and_not_what_is_already_unsealed(sale, customer):
    activate(customer.install(sale.output), sale.key)
    sale.revoke()
    reinstall(customer, sale.output)
    assert customer.script(BREW).stdout == RECIPE + "\n"
    customer.install(sale.release_version_2())
    assert "not activated" in customer.script(BREW, check=False).stderr
    assert "REVOKED" in activate(customer, check=False).stderr


@pytest.mark.parametrize("use", [BREW, 'require("bulb")', 'import { brew } from "bulb/legacy.cjs"'])
def test_before_activation_the_package_says_how_to_activate(sale, customer, use):
    sale.deliver(customer)
    said = customer.script(use, check=False).stderr
    assert "Error: bulb is not activated" in said
    assert str(customer.installed() / "activate.cjs") in said and "BULB_LICENSE_KEY" in said


def install_with(manager, customer, tarball):
    """Installs offline, and returns the command that runs Node with the package in reach."""
    managers = pinned("managers")
    if manager == "pnpm":
        customer.run(NODE, managers / "pnpm/bin/pnpm.cjs", "add", "--offline", tarball)
    elif manager == "yarn classic":
        # As root, Yarn would use a cache outside HOME.
        flags = ["--offline", "--cache-folder", customer.home / "cache"]
        customer.run(NODE, managers / "yarn/bin/yarn.js", "add", *flags, f"file:{tarball}")
    else:
        yarn = [NODE, managers / "@yarnpkg/cli-dist/bin/yarn.js"]
        settings = "enableNetwork: false\nenableTelemetry: false\nenableImmutableInstalls: false\n"
        write(customer.project, {".yarnrc.yml": settings, "yarn.lock": ""})
        customer.run(*yarn, "add", f"bulb@file:{tarball}")
        assert not (customer.project / "node_modules").exists()
        return [*yarn, "node"]
    return [NODE]


def follow_the_advice(customer, sale, *command):
    """Runs the command that the package's error gives, in a shell somewhere else, and then the package again."""
    advice = re.search(r"^Error: bulb is not activated.*?`(.*?)`", customer.run(*command, check=False).stderr, re.M)[1]
    customer.run("sh", "-c", advice.replace("YOUR-LICENCE-KEY", sale.key), cwd=customer.home)
    return customer.run(*command).stdout


@pytest.mark.parametrize("folder", ["global", "my tools (é)", "it's $HOME"])
def test_the_advice_works_after_a_global_install(sale, customer, folder):
    customer.install("--global", "--prefix", prefix := customer.home / folder, sale.output)
    assert follow_the_advice(customer, sale, prefix / "bin/bulb") == RECIPE + "\n"


@pytest.mark.parametrize("manager", ["pnpm", "yarn classic", "yarn pnp"])
@pytest.mark.parametrize(
    ("use", "prints"),
    [(BREW, RECIPE), ('import m from "bulb/legacy.cjs"; console.log(m.brew())', "cold")],
    ids=["esm", "cjs"],
)
def test_the_advice_works_under_other_package_managers(sale, customer, manager, use, prints):
    customer.run("npm", "pack", sale.output)
    node = install_with(manager, customer, customer.project / "bulb-1.0.0.tgz")
    write(customer.project, {"use.mjs": use})
    assert follow_the_advice(customer, sale, *node, "use.mjs") == prints + "\n"


def test_neither_the_code_nor_its_key_is_in_the_output_and_each_build_has_its_own_key(sale, customer):
    sale.deliver(customer)
    activate(customer, sale.key)
    shutil.rmtree(customer.project / "node_modules")
    customer.place(sale.release_version_2())
    activate(customer)
    (cache,) = map(json.loads, tree(customer.home).values())
    keys = set(cache["content_keys"].values())
    assert len(keys) == 2
    shipped = b"".join(tree(sale.output).values())
    for secret in [RECIPE, *keys]:
        assert secret.encode() not in shipped + stored_bytes(sale.workspace.home)


@pytest.mark.parametrize("damage", ["edited", "swapped"])
def test_a_damaged_module_unseals_nothing(sale, customer, damage):
    installed = sale.deliver(customer)
    vault = json.loads((installed / "sealed.json").read_text())
    modules = vault["modules"]
    modules["lib/récipe.js"] = modules["index.js"] if damage == "swapped" else "AAAA" + modules["lib/récipe.js"][4:]
    write(installed, {"sealed.json": vault})
    before = tree(installed)
    assert "lib/récipe.js is damaged" in activate(customer, sale.key, check=False).stderr
    assert tree(installed) == before


@pytest.mark.parametrize("module", ["lib", "lib/récipe.ts", "./lib/récipe.js", "lib/*.ts"])
def test_only_the_chosen_modules_need_a_licence(workspace, backend, seller, customer, module):
    sale = Sale(workspace, backend, seller, modules=[module])
    sale.deliver(customer)
    assert customer.value('require("bulb/legacy.cjs").brew()') == "cold"
    assert "not activated" in customer.script(BREW, check=False).stderr
    activate(customer, sale.key)
    assert customer.script(BREW).stdout == RECIPE + "\n"


def test_a_package_with_files_and_an_install_script_installs_without_a_licence(workspace, backend, seller, customer):
    files = {"lib/index.js": 'exports.brew = () => "tea";', "lib/setup.js": 'require("fs").writeFileSync("ran", "");'}
    fields = dict(main="lib/index.js", files=["lib"], scripts={"postinstall": "node lib/setup"})
    sale = Sale(workspace, backend, seller, files, fields)
    activate(customer.install(sale.output), sale.key)
    assert (customer.project / "node_modules/bulb/ran").exists()
    assert customer.script(BREW).stdout == "tea\n"


def test_a_stack_from_unsealed_code_is_traced(workspace, backend, seller, customer):
    sale = Sale(workspace, backend, seller, FILES | {"lib/récipe.ts": "export function brew() {\n  throw Error();\n}"})
    sale.deliver(customer)
    activate(customer, sale.key)
    frames = workspace.call("trace", path=sale.path, stack=customer.script(BREW, check=False).stderr)["frames"]
    assert [(frame["file"], frame["line"]) for frame in frames] == [("lib/récipe.ts", 2)]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"public_key": None}, "public_key"),
        ({"public_key": "tea"}, "public_key"),
        ({"activation_url": None}, "activation_url"),
        ({"activation_url": "http://shop.example.com"}, "https://"),
        ({"modules": ["absent.js"]}, "absent.js"),
        ({"modules": []}, "nothing to encrypt"),
        ({"level": "minify"}, "encrypts nothing"),
        ({"level": None}, "encrypts nothing"),
    ],
)
def test_plan_refuses_licensing_that_could_not_work(sale, change, said):
    options = {name: value for name, value in (sale.options | change).items() if value is not None}
    refusal = sale.workspace.refusal("plan", path=sale.path, **options)
    assert refusal["code"] == "INVALID_ARGUMENTS" and said in refusal["message"]


@pytest.mark.parametrize("name", ["activate.cjs", "sealed.json"])
def test_a_file_of_the_packages_own_is_never_overwritten(sale, name):
    write(sale.workspace.root / sale.path, {name: "1"})
    assert sale.workspace.refusal("plan", path=sale.path, **sale.options)["code"] == "CONFLICT"


def test_the_same_licensed_plan_twice_keeps_its_key(sale):
    before = tree(sale.output)
    again = sale.workspace.apply(sale.path, **sale.options)
    assert not again["written"] and tree(sale.output) == before
    assert again["activation"]["license_variable"] == "BULB_LICENSE_KEY"
