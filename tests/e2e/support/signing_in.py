"""What a person does to sign in to a remote server: a bare browser, `toolyard login`, and the hints that it prints."""

import contextlib
import http.cookiejar
import os
import re
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from collections import namedtuple
from urllib.parse import urlencode, urljoin, urlsplit

from support.harness import PATIENCE, ROOT

_BROWSE = "import sys; from support.signing_in import Browser; Browser().sign_in(sys.argv[1])"
# With these variables, `toolyard login` opens a `Browser`.
OPENS_A_BROWSER = {"BROWSER": shlex.join([sys.executable, "-c", _BROWSE]), "PYTHONPATH": str(ROOT / "tests/e2e")}

Page = namedtuple("Page", "url status headers text")


class KeepRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


class Browser:
    """Keeps cookies, goes only to loopback, and gives `account` to an issuer that asks for one."""

    def __init__(self, account="olga"):
        self.account = account
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies, KeepRedirects)

    def fetch(self, url, form=None, headers=None):
        assert urlsplit(url).hostname in ("127.0.0.1", "localhost"), url
        request = urllib.request.Request(url, form and urlencode(form).encode(), headers or {})
        try:
            response = self.opener.open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Page(url, response.status, response.headers, response.read().decode())

    def way_back(self, url, form=None):
        """Goes through the issuer's pages, and returns the callback that it is sent to, without opening that."""
        while not urlsplit(url).path.endswith("/callback"):
            page = self.fetch(url, form)
            if 'name="account"' in page.text:
                page = self.fetch(url, {"account": self.account})
            assert "Location" in page.headers, page
            url, form = urljoin(url, page.headers["Location"]), None
        return url

    def sign_in(self, url, form=None):
        """The page that the sign-in ends on."""
        return self.fetch(self.way_back(url, form))


class Login:
    """A running `toolyard login --no-browser`. `url` is None if it has ended without giving one."""

    def __init__(self, home, name, *flags, env=None):
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        command = home.command("login", name, "--no-browser", *flags)
        self.process = subprocess.Popen(command, env=os.environ | (env or {}), **pipes)
        home.servers.append(self)
        self.output, self.url = "", None
        while not self.url and (line := self.process.stdout.readline()):
            self.output += line
            self.url = line.strip() if line.startswith("  http") else None

    def paste(self, line):
        print(line, file=self.process.stdin, flush=True)

    def end(self):
        """Waits for the command, and returns its exit code and all that it printed."""
        self.output += self.process.stdout.read()
        return self.process.wait(PATIENCE), self.output

    def kill(self):
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()


def attempt_login(home, name, *flags, account="olga", env=None):
    login = Login(home, name, *flags, env=env)
    if login.url:
        Browser(account).sign_in(login.url)
    return login.end()


def log_in(home, name, *flags, **options):
    """Returns what the command printed."""
    code, output = attempt_login(home, name, *flags, **options)
    assert code == 0, output
    return output


def take_hints(home, output):
    """Runs each `toolyard grant` that `output` suggests, and says whether there was one."""
    hints = re.findall(r"toolyard (grant [^`\n]+)", output)
    for hint in set(hints):
        home.run(*shlex.split(hint))
    return bool(hints)
