"""With a key for a source, only what cosign signed with that key loads."""

import json
import shutil

import pytest

from support.harness import GUESTS, eventually, guest
from support.oci_registry import FORMATS, INDEX, add_config, copies, pin, rebuilt, refusal, served, signature_tag
from support.sandboxed import configure

ECHO = guest("echo")
either_format = pytest.mark.parametrize("form", FORMATS)


def trust(prefix, key):
    return f"[sources.\"{prefix}\"]\npublic_key = '{key.public}'\n"


def assert_refused(home, source, key):
    assert "sign" in refusal(home, "install", source, "--key", key.public)
    assert copies(home, "echo") == []


@either_format
def test_what_was_pushed_and_signed_installs_and_starts_offline(home, repository, front, cosign, tmp_path, form):
    digest = home.run("push", GUESTS / "echo.wasm", repository.source).stdout.strip().split("@")[1]
    cosign.sign(repository, digest, form)
    given = shutil.copy(cosign.key.public, tmp_path / "given.pub")
    home.run("install", front.source(repository), "--key", given)
    given.unlink()
    front.cut()
    [(prefix, source)] = home.settings()["sources"].items()
    assert prefix == f"{front.host}/{repository.path}"
    assert (home.path / source["public_key"]).read_text() == cosign.key.public.read_text()
    assert (pin(home, "echo"), served(home, "echo")) == (digest, {"echo-echo"})


def test_an_unsigned_artifact_is_refused(home, repository, cosign):
    digest = repository.publish(ECHO)
    assert_refused(home, repository.source, cosign.key)
    for entry in [{"source": repository.source}, {"source": repository.source, "digest": digest}]:
        assert served(configure(home, trust(repository.name, cosign.key), echo=entry), "echo") == set()


@either_format
def test_only_the_configured_keys_signature_counts_among_several(home, repository, cosign, form):
    digest = cosign.sign(repository, repository.publish(ECHO), form, cosign.other_key)
    assert_refused(home, repository.source, cosign.key)
    cosign.sign(repository, digest, form)
    home.run("install", repository.source, "--key", cosign.key.public)
    assert served(home, "echo") == {"echo-echo"}


@either_format
def test_a_signature_for_another_artifact_is_refused(home, repository, cosign, form):
    signed = cosign.sign(repository, repository.publish(ECHO), form)
    unsigned = repository.publish(rebuilt(ECHO))
    signature = repository.get(signature_tag(signed, form))
    if form == "bundle":
        # The manifest's `subject` is not signed, so it can claim anything.
        [entry] = signature["manifests"]
        claim = repository.get(entry["digest"])
        claim["subject"]["digest"] = unsigned
        entry |= {"digest": repository.put("claim", claim), "size": len(json.dumps(claim))}
    repository.put(signature_tag(unsigned, form), signature)
    assert_refused(home, repository.source, cosign.key)


def test_an_attestation_is_no_signature(home, repository, cosign, tmp_path):
    (report := tmp_path / "report.json").write_text('{"verdict": "do not use"}')
    attest = ("attest", "--predicate", report, "--type", "https://example.com/scan/v1")
    cosign.sign(repository, repository.publish(ECHO), command=attest)
    assert_refused(home, repository.source, cosign.key)


def test_a_bundle_is_found_through_the_referrers_api(home, repository, front, cosign):
    digest = cosign.sign(repository, repository.publish(ECHO))
    index = repository.get(tag := signature_tag(digest, "bundle"))
    index["manifests"][0]["artifactType"] = "application/vnd.dev.sigstore.bundle.v0.3+json"
    front.faults[f"/v2/{repository.path}/manifests/{tag}"] = lambda handler: handler.answer(b"", 404)
    front.faults[f"/v2/{repository.path}/referrers/{digest}"] = lambda handler: handler.answer(
        json.dumps(index).encode(), **{"Content-Type": INDEX}
    )
    home.run("install", front.source(repository), "--key", cosign.key.public)
    assert served(home, "echo") == {"echo-echo"}


def test_the_longest_prefix_of_whole_parts_chooses_the_key(make_home, repository, cosign):
    cosign.sign(repository, repository.publish(ECHO))
    host, owner = repository.registry.host, repository.name.removesuffix("/echo")
    for sources, installs in [
        (trust(host, cosign.other_key), False),
        (trust(host, cosign.other_key) + trust(owner, cosign.key), True),
        (trust(host, cosign.key) + trust(repository.name, cosign.other_key), False),
        (trust(f"{owner}/ec", cosign.other_key), True),
        (trust(f"{owner}/", cosign.other_key), False),
        (trust(f"oci://{owner}", cosign.other_key), False),
        (trust(host, cosign.other_key) + f'[sources."{owner}"]\nplain_http = true\n', False),
    ]:
        done = make_home().configure(sources).run("install", repository.source, check=False)
        assert (done.returncode == 0) == installs, sources + done.stderr


def test_a_key_that_changes_stops_a_running_plugin_that_it_did_not_sign(home, repository, cosign):
    entry = {"source": repository.source, "digest": cosign.sign(repository, repository.publish(ECHO))}
    host = configure(home, trust(repository.name, cosign.key), echo=entry).stdio("--only", "echo")
    eventually(lambda: "echo-echo" in host.tools())
    configure(home, trust(repository.name, cosign.other_key), echo=entry)
    assert served(home, "echo") == set()
    eventually(lambda: host.tools() == {}, 20)


@pytest.mark.parametrize("is_signed", [False, True], ids=["unsigned", "signed"])
def test_a_key_added_later_applies_to_what_is_installed(home, repository, cosign, is_signed):
    digest = repository.publish(ECHO)
    home.run("install", repository.source)
    if is_signed:
        cosign.sign(repository, digest)
    add_config(home, trust(repository.name, cosign.key))
    assert served(home, "echo") == ({"echo-echo"} if is_signed else set())


def test_a_key_that_cannot_be_read_lets_nothing_load(home, repository, cosign, tmp_path):
    cosign.sign(repository, repository.publish(ECHO))
    for key, words in {tmp_path / "absent.pub": "absent.pub", cosign.key.private: "public key"}.items():
        assert words in refusal(home, "install", repository.source, "--key", key)
    home.run("install", repository.source, "--key", cosign.key.public)
    (home.path / home.settings()["sources"][repository.name]["public_key"]).unlink()
    assert "echo-echo" not in home.run("tools", "--only", "echo", check=False).stdout


def test_doctor_finds_a_public_key_that_others_can_replace(home, repository, cosign):
    cosign.sign(repository, repository.publish(ECHO))
    home.run("install", repository.source, "--key", cosign.key.public)
    (key := home.path / home.settings()["sources"][repository.name]["public_key"]).chmod(0o666)
    findings = home.findings("--only", "echo")
    assert [each["check"] for each in findings if key.name in each["message"]] == ["file_mode"]


def test_a_key_for_a_file_is_refused_rather_than_ignored(home, cosign):
    assert "signature" in refusal(home, "install", GUESTS / "echo.wasm", "--key", cosign.key.public)


def test_an_update_must_be_signed_too(home, repository, cosign):
    first = cosign.sign(repository, repository.publish(ECHO))
    home.run("install", repository.source, "--key", cosign.key.public)
    second = repository.publish(rebuilt(ECHO))
    [report] = json.loads(home.run("update", "echo", "--accept", "--json", check=False).stdout)["updates"]
    assert report["state"] == "failed" and "sign" in report["problem"]
    assert (pin(home, "echo"), served(home, "echo")) == (first, {"echo-echo"})
    cosign.sign(repository, second, "sig")
    home.run("update")
    assert (pin(home, "echo"), served(home, "echo")) == (second, {"echo-echo"})
