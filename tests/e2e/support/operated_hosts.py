"""A host as its operator's tools reach it: over HTTPS, and for metrics."""

import http.client
import re
import ssl

from prometheus_client.parser import text_string_to_metric_families

from support.harness import PATIENCE, HttpServer, Server, eventually


class HttpsServer(HttpServer):
    def __init__(self, home, authority):
        Server.__init__(self, home, ["--http", "127.0.0.1:0", "--only", "echo"], None)
        self.port = int(eventually(lambda: re.search(r"listening on https://127\.0\.0\.1:(\d+)", self.log))[1])
        self.trust = ssl.create_default_context(cafile=authority.path)
        # The test's authority leaves out key identifiers.
        self.trust.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE, context=self.trust)


def samples(server, token):
    """Each sample's value, by its name followed by its labels' values."""
    answer = server.fetch("GET", "/metrics", token=token)
    assert (answer.status, answer.headers.get_content_type()) == (200, "text/plain")
    families = text_string_to_metric_families(answer.body.decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
