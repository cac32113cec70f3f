"""The same requests through each HTTP library, and the API clients that are built on them."""

import asyncio
import gc
import gzip
import http.client
import urllib.request

import gitlab
import httplib2
import httpx
import requests
import slack_sdk
from toolyard import http as own_http


def _urllib(method, url, body, timeout):
    request = urllib.request.Request(url, body, {"X-Word": "sent"}, method=method)
    with urllib.request.urlopen(request, timeout=timeout) as response:
        content = response.read()
        # urllib leaves this to its caller.
        if response.headers["Content-Encoding"] == "gzip":
            content = gzip.decompress(content)
        return response.status, response.url, content


def _requests(method, url, body, timeout):
    response = requests.request(method, url, data=body, headers={"X-Word": "sent"}, timeout=timeout)
    response.raise_for_status()
    return response.status_code, response.url, response.content


def _httpx(method, url, body, timeout):
    options = {"content": body, "headers": {"X-Word": "sent"}, "timeout": timeout, "follow_redirects": True}
    response = httpx.request(method, url, **options).raise_for_status()
    return response.status_code, str(response.url), response.content


async def _async_httpx(method, url, body, timeout):
    async with httpx.AsyncClient(headers={"X-Word": "sent"}, timeout=timeout, follow_redirects=True) as client:
        response = (await client.request(method, url, content=body)).raise_for_status()
    return response.status_code, str(response.url), response.content


CLIENTS = {
    "urllib": _urllib,
    "requests": _requests,
    "httpx": _httpx,
    "async-httpx": lambda *request: asyncio.run(_async_httpx(*request)),
}


def fetch(client: str, url: str, method: str = "GET", body: str | None = None, timeout: float = 20) -> dict:
    status, final_url, content = CLIENTS[client](method, url, body and body.encode(), timeout)
    return {"status": status, "url": final_url, "text": content.decode()}


def fetch_then_fail(client: str, url: str) -> None:
    fetch(client, url)
    raise ValueError("a mistake of its own")


async def follow(client: str, url: str, next_url: str) -> list[str]:
    """Reads a stream's lines. The server holds each back until it is asked for the next."""
    lines = []

    def take(line):
        lines.append(line)
        own_http.get(next_url)

    if client == "urllib":
        for line in urllib.request.urlopen(url):
            take(line.decode().strip())
    elif client == "requests":
        for line in requests.get(url, stream=True).iter_lines():
            take(line.decode())
    elif client == "httpx":
        with httpx.stream("GET", url) as response:
            for line in response.iter_lines():
                take(line)
    else:
        async with httpx.AsyncClient() as session, session.stream("GET", url) as response:
            async for line in response.aiter_lines():
                take(line)
    return lines


async def fetch_together(urls: list[str]) -> list[str]:
    async with httpx.AsyncClient(timeout=20) as client:
        return [response.text for response in await asyncio.gather(*map(client.get, urls))]


async def give_up_then_fetch(slow_url: str, url: str) -> str:
    async with httpx.AsyncClient(timeout=None) as client:
        try:
            await asyncio.wait_for(client.get(slow_url), 0.1)
        except TimeoutError:
            return (await client.get(url)).text
    return "it was answered"


def abandon(url: str, count: int) -> int:
    """Leaves responses unread, in cycles that only the collector frees."""
    for _ in range(count):
        cycle = [requests.get(url, stream=True), own_http.get(url, stream=True)]
        cycle.append(cycle)
    gc.collect()
    return count


def use_a_session(url: str) -> list[str]:
    with requests.Session() as session:
        session.mount(
            "http://", requests.adapters.HTTPAdapter(max_retries=requests.adapters.Retry(2, status_forcelist=[503]))
        )
        session.get(f"{url}/sign-in", auth=("ada", "word"))
        session.post(f"{url}/upload", files={"notes": ("a.txt", b"words")})
        session.put(f"{url}/pieces", data=iter([b"one ", b"two"]))
        return sorted(session.cookies.keys())


def use_lower_layers(host: str, port: int) -> list[str]:
    connection, answers = http.client.HTTPConnection(host, port), []
    for path in ("/first", "/second"):
        connection.request("GET", path)
        answers.append(connection.getresponse().read().decode())
    connection.request("POST", "/unheeded", b"words")
    connection.close()
    return [*answers, httplib2.Http().request(f"http://{host}:{port}/httplib2")[1].decode()]


def ask_too_much(what: str, url: str) -> None:
    requests_of = {
        "requests-proxy": lambda: requests.get(url, proxies={"http": url}),
        "httpx-proxy": lambda: httpx.get(url, proxy=url),
        "host": lambda: requests.get(url, headers={"Host": "other.test"}),
        "certificate": lambda: requests.get(url.replace("http:", "https:"), cert=requests.certs.where()),
        "upgrade": lambda: httpx.get(url, headers={"Upgrade": "websocket"}),
    }
    requests_of[what]()


def list_gitlab_projects(url: str) -> list[str]:
    return [project.name for project in gitlab.Gitlab(url).projects.list(get_all=True)]


def post_to_slack(url: str) -> str:
    return slack_sdk.WebClient(base_url=f"{url}/api/").chat_postMessage(channel="C1", text="Hello")["ts"]


TOOLS = [fetch, fetch_then_fail, follow, fetch_together, give_up_then_fetch, abandon, use_a_session]
TOOLS += [use_lower_layers, ask_too_much, list_gitlab_projects, post_to_slack]
