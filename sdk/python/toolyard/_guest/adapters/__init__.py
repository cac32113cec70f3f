"""Fits well-known modules to a plugin as each is imported, so that a plugin pays only for those that it uses."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Each module's adapter, as a module of this package and a function that takes the imported module.
_ADAPTERS = {
    "asyncio": "surroundings.adapt_asyncio",
    "dateutil.tz.tz": "surroundings.adapt_dateutil",
    "mimetypes": "surroundings.adapt_mimetypes",
    "tempfile": "surroundings.adapt_tempfile",
    "zoneinfo": "surroundings.adapt_zoneinfo",
    "http.client": "connections.adapt_http_client",
    "httplib2": "connections.adapt_httplib2",
    "urllib.request": "connections.adapt_urllib",
    "urllib3.connection": "connections.adapt_urllib3",
    "httpx": "transports.adapt_httpx",
    "httpx2": "transports.adapt_httpx",
}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        home, _, function = _ADAPTERS[self.name].partition(".")
        getattr(importlib.import_module(f"{__name__}.{home}"), function)(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
