"""A home's `keys.json`, read and edited as an operator would by hand."""

import json

from support.stored_journal import replace_json


def stored_keys(home):
    """Each key's record, by its name."""
    return {key["name"]: key for key in json.loads((home.path / "keys.json").read_text())["keys"]}


def edit_keys(home, edit):
    stored = json.loads((home.path / "keys.json").read_text())
    edit(stored["keys"])
    replace_json(home.path / "keys.json", stored)


def edit_key(home, name, **members):
    keys = stored_keys(home)
    keys[name] |= members
    replace_json(home.path / "keys.json", {"version": 1, "keys": list(keys.values())})
