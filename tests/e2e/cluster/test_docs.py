"""The commands for setting up a cluster, moving into one and backing up do what the docs say."""

import subprocess

from support.clustered_hosts import PAGE, Cluster
from support.doc_blocks import blocks, run_page, run_script
from support.harness import payload
from support.stored_journal import damage
from support.write_load import create, titles

ONLY = ("--only", "collections")
PRINT_URL = '\necho "$TOOLYARD_CLUSTER"'


def join(home, url):
    [config] = blocks(PAGE, "toml")
    return home.configure(config).http(*ONLY, env={"TOOLYARD_CLUSTER": url})


def test_the_set_up_gives_hosts_that_share_keys_and_data(make_home, make_postgres, tmp_path):
    postgres, [script] = make_postgres(), blocks(PAGE, "sh")
    url = run_script(script + PRINT_URL, make_home(), tmp_path, {"ADMIN_URL": postgres.url()}).strip()
    first, second = (join(home := make_home(), url) for _ in range(2))
    token = run_page(PAGE, home, tmp_path, {"TOOLYARD_CLUSTER": url}, "sh member").split()[0]
    payload(create(first, "Shared", token=token))
    assert titles(second, token=token) == ["Shared"]
    made = "SELECT datname FROM pg_database UNION ALL SELECT 'role ' || rolname FROM pg_roles"
    assert {"toolyard", "toolyard_plugins", "role toolyard", "role toolyard_commerce"} <= {
        name for (name,) in postgres.query(made)
    }


def test_the_move_keeps_a_homes_keys_and_data(home, make_home, make_postgres, tmp_path):
    token, [script] = home.key("app"), blocks(PAGE, "sh move")
    payload(home.call("create_posts", {"fields": {"title": "Moved"}}, *ONLY))
    url = run_script(script + PRINT_URL, home, tmp_path, {"ADMIN_URL": make_postgres().url()}).split()[-1]
    assert titles(join(make_home(), url), token=token) == ["Moved"]


def test_dumps_of_the_roles_and_both_databases_restore_a_cluster(make_postgres, tmp_path):
    old, new = make_postgres(), make_postgres()

    def run(program, *words, **options):
        return subprocess.run([old.programs / program, *words], capture_output=True, check=True, **options).stdout

    with Cluster(old, tmp_path) as cluster:
        [host] = cluster.hosts(1, *ONLY)
        token = host.home.key("app")
        payload(create(host, "Dumped", token=token))
        roles = run("pg_dumpall", "--roles-only", "-d", old.url())
        dumps = [run("pg_dump", "--create", old.url(name)) for name in (f"{cluster.name}_plugins", cluster.name)]
        run("psql", new.url(), input=b"".join([roles, *dumps]))

        cluster.url = cluster.url.replace(f":{old.port}/", f":{new.port}/")
        host.stop()
        [host] = cluster.hosts(1, *ONLY)
        payload(create(host, "Restored", token=token))
        assert titles(host, token=token) == ["Dumped", "Restored"] and damage(host.home) == []


def test_the_backup_commands_make_a_home_that_verifies(home, tmp_path):
    home.key("app")
    whole = f"OK: {len(home.entries())} entries"
    assert whole in run_page("docs/guides/operations.md", home, tmp_path / "work", language="sh backup")
