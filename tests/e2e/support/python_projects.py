"""The Python fixtures that use outside libraries, built by the real commands."""

import shutil

from support.harness import Home
from support.sdk_projects import ENV, FIXTURES, lend_tools


def build_fixture(name, tmp_path_factory):
    """Builds `python-NAME`. Returns its component, and what the build said."""
    folder = tmp_path_factory.mktemp(name)
    home, project = Home(folder / "home"), folder / name
    home.run("new", project, "--lang", "python", env=ENV)
    shutil.copytree(FIXTURES / f"python-{name}", project, dirs_exist_ok=True)
    lend_tools(project, "python", tmp_path_factory)
    said = home.run("build", project, env=ENV).stderr
    return home.path / f"plugins/{name}.wasm", said


def serve(home, component, *urls, settings="", grants=""):
    """Serves the component's tools under their own names, with a grant of each URL's origin."""
    shutil.copy(component, home.path / "plugins/b.wasm")
    return home.configure(f'{settings}\n[plugins.b]\nprefix = ""\nnet = {list(urls)}\n{grants}').stdio("--only", "b")
