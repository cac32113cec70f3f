"""`oidc-provider` on loopback, with signing keys that the test holds too, so that it can make any token."""

import base64
import json
import subprocess
import time
import urllib.request

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from support.harness import NODE, PATIENCE, ROOT


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def b64_number(number, length=None):
    return b64(number.to_bytes(length or (number.bit_length() + 7) // 8))


def jwt(header, claims, sign):
    signed = ".".join(b64(json.dumps(part).encode()) for part in (header, claims))
    return f"{signed}.{b64(sign(signed.encode()))}"


class RsaKey:
    algorithm = "RS256"

    def __init__(self, kid):
        self.kid, self.key = kid, rsa.generate_private_key(65537, 2048)

    def jwk(self):
        own, public = self.key.private_numbers(), self.key.public_key().public_numbers()
        numbers = dict(n=public.n, e=public.e, d=own.d, p=own.p, q=own.q, dp=own.dmp1, dq=own.dmq1, qi=own.iqmp)
        return {"kty": "RSA"} | {name: b64_number(number) for name, number in numbers.items()}

    def sign(self, data, digest=hashes.SHA256):
        return self.key.sign(data, padding.PKCS1v15(), digest())

    def public_pem(self):
        encoding, form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        return self.key.public_key().public_bytes(encoding, form)


class EcKey:
    algorithm = "ES256"

    def __init__(self, kid):
        self.kid, self.key = kid, ec.generate_private_key(ec.SECP256R1())

    def jwk(self):
        own = self.key.private_numbers()
        numbers = dict(x=own.public_numbers.x, y=own.public_numbers.y, d=own.private_value)
        return {"kty": "EC", "crv": "P-256"} | {name: b64_number(number, 32) for name, number in numbers.items()}

    def sign(self, data):
        pair = utils.decode_dss_signature(self.key.sign(data, ec.ECDSA(hashes.SHA256())))
        return b"".join(number.to_bytes(32) for number in pair)


class EdKey:
    algorithm = "EdDSA"

    def __init__(self, kid):
        self.kid, self.key = kid, ed25519.Ed25519PrivateKey.generate()
        self.sign = self.key.sign

    def jwk(self):
        public, private = self.key.public_key().public_bytes_raw(), self.key.private_bytes_raw()
        return {"kty": "OKP", "crv": "Ed25519", "x": b64(public), "d": b64(private)}


class Issuer:
    def __init__(self, *keys):
        script = ROOT / "tests/clients/oauth_provider.mjs"
        self.process = subprocess.Popen([NODE, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.publish(*keys)

    def publish(self, *keys):
        """Replaces the provider's keys. It signs with the first."""
        self.keys = keys
        jwks = [key.jwk() | {"kid": key.kid, "alg": key.algorithm, "use": "sig"} for key in keys]
        print(json.dumps({"keys": jwks}), file=self.process.stdin, flush=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url, "the provider did not start"

    def fetches(self):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{self.url}/fetches", timeout=PATIENCE
        ) as response:
            return int(response.read())

    def token(self, audience, key=None, header=None, sign=None, **claims):
        """A good token, unless told otherwise. A claim or header member given as None is left out."""
        key = key or self.keys[0]
        header = {"alg": key.algorithm, "typ": "at+jwt", "kid": key.kid} | (header or {})
        usual = {"iss": self.url, "aud": audience, "sub": "ann", "exp": int(time.time()) + 3600, "scope": "tools:probe"}
        parts = [
            {name: value for name, value in part.items() if value is not None} for part in (header, usual | claims)
        ]
        return jwt(*parts, sign or key.sign)

    def stop(self):
        self.process.kill()
        self.process.communicate()
