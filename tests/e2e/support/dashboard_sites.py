"""The ways in which a dashboard is served."""

import pytest

from support.harness import Home
from support.outside_servers import Authority

# A test with this mark runs on plain HTTP, behind HTTPS and in a cluster.
anywhere = pytest.mark.engines("sqlite", "https", "postgres")


class HttpsHome(Home):
    """Whatever it serves over HTTP has TLS."""

    def __init__(self, path, **options):
        super().__init__(path, **options)
        Authority(self.path / "ca.pem").server_context()
        self.configure("")

    def configure(self, toml):
        return super().configure(f'{toml}\n[http.tls]\ncert = "server.pem"\nkey = "server.pem"\n')
