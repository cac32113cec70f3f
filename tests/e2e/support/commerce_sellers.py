"""Sellers and buyers of the commerce plugin, and the hosts that run it in each of its three modes."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema

from support.harness import error, payload, receipt

API = "/plugins/commerce"
PREFIX = "yetdapay_"
ONLY = ("--only", "commerce")
WRONG_KEY = "AAAAA-AAAAA-AAAAA-AAAAA-AAAAA"
# Every test's buyers come from one address.
NO_RATE_LIMIT = '[http]\nanonymous = { servers = ["commerce"], rate = "1000000/s" }\n'

_sellers = itertools.count(1)


class Caller:
    """Uses commerce on one server, with one credential or none."""

    def __init__(self, server, token=None):
        self.server, self.token = server, token
        self.options = {"token": token} if token else {}
        self.tools = server.tools(**self.options)
        self.used = set()

    def result(self, tool, **arguments):
        self.used.add(PREFIX + tool)
        return self.server.call(PREFIX + tool, arguments, **self.options)

    def call(self, tool, **arguments):
        """The payload without its receipt, after the checks that every payload must pass."""
        result = self.result(tool, **arguments)
        found = payload(result)
        assert result["structuredContent"] == found
        jsonschema.Draft202012Validator(self.tools[PREFIX + tool]["outputSchema"]).validate(found)
        assert found.pop("receipt") == receipt(result)
        return found

    def refusal(self, tool, **arguments):
        return error(self.result(tool, **arguments))

    def fetch(self, method, path, body=None, headers=None):
        return self.server.fetch(method, API + path, body, headers, self.token)

    def rest(self, method, path, body=None, headers=None):
        response = self.fetch(method, path, body, headers)
        assert response.status in (200, 201), response
        return response.json()

    def store(self, **fields):
        return self.call("create_store", **{"name": "Tulip Software", **fields})["store"]["id"]

    def product(self, store=None, **fields):
        fields = {"store_id": store or self.store(), "name": "Bulb", **fields}
        return self.call("create_product", **fields)["product"]["id"]

    def license(self, product=None, **fields):
        """A new licence's id and key."""
        issued = self.call("issue_license", product_id=product or self.product(), **fields)
        return issued["license"]["id"], issued["license_key"]

    def donation(self, store, payment_ref, amount=500, currency="EUR", **fields):
        body = {"payment_ref": payment_ref, "amount": amount, "currency": currency, **fields}
        return self.rest("POST", f"/stores/{store}/donations", body)["donation"]["id"]

    def feedback(self, store, message="More colours, please", **fields):
        return self.rest("POST", f"/public/stores/{store}/feedback", {"message": message, **fields})["feedback"]["id"]

    def verdict(self, action, key, device_id=None, **fields):
        """The code that `activate`, `validate` or `release` gives over REST."""
        body = {"license_key": key, "device_id": device_id, **fields}
        answer = self.rest("POST", f"/public/licenses/{action}", body)
        assert answer["released" if action == "release" else "valid"] == (answer["code"] == "VALID")
        return answer["code"]

    def stock(self):
        """Makes one object of each kind, and returns their ids by parameter name."""
        store = self.store(currency="EUR")
        self.call("configure_feedback", store_id=store)
        product = self.product(store)
        license_id, key = self.license(product)
        self.verdict("activate", key, "laptop")
        return {
            "store_id": store,
            "product_id": product,
            "license_id": license_id,
            "license_key": key,
            "donation_id": self.donation(store, f"for-{store}"),
            "feedback_id": self.feedback(store),
        }


class Backend:
    """A host that keeps the data."""

    def __init__(self, home):
        self.home = home.configure(NO_RATE_LIMIT)
        self.server = home.http(*ONLY)
        self.buyer = Caller(self.server)

    def seller(self):
        return Caller(self.server, self.home.key(f"seller{next(_sellers)}", "--routes", "commerce"))


def front_config(origin, secret, http=""):
    return f"""
        {NO_RATE_LIMIT}{http}
        [plugins.commerce]
        config = {{ api_url = "{origin}{API}" }}
        net = ["{origin}"]
        secrets.seller = {{ to = ["{origin}"], {secret} }}
    """


def remote_config(origin):
    return front_config(origin, 'env = "SELLER_KEY"')


def gateway_config(origin):
    return front_config(origin, f'forward = true, except = ["{API}/public/**"]', 'auth = "forward"')


def through(mode, home, origin, token):
    """The seller with `token`, who reaches the backend at `origin` through a host in `home`."""
    if mode == "remote":
        return Caller(home.configure(remote_config(origin)).stdio(*ONLY, env={"SELLER_KEY": token}))
    return Caller(home.configure(gateway_config(origin)).http(*ONLY), token)


def ids(objects):
    return [found["id"] for found in objects]


def stored_bytes(home):
    """Everything that a home holds, but for compiled code."""
    files = [path for path in home.path.rglob("*") if path.is_file() and home.path / "cache" not in path.parents]
    return b"".join(path.read_bytes() for path in files) + home.stored_elsewhere()


def race(buyers, key, devices):
    start = threading.Barrier(len(devices))

    def activate(index):
        start.wait()
        return buyers[index % len(buyers)].verdict("activate", key, devices[index])

    with ThreadPoolExecutor(len(devices)) as pool:
        return list(pool.map(activate, range(len(devices))))


def seats(seller, license_id):
    found = seller.call("get_license", license_id=license_id)
    assert found["license"]["activations"] == len(found["devices"])
    return {device["device_id"] for device in found["devices"]}
