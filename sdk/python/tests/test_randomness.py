import os
import random
import secrets
import uuid
from typing import Any

import pytest

from toolyard._guest import randomness

PROJECT, PACKAGE = "/0/main.py", "/2/library.py"
DRAWS = [
    "os.urandom(8)",
    "secrets.token_hex()",
    "secrets.randbelow(9)",
    "uuid.uuid4()",
    "random.random()",
    "random.randint(1, 6)",
    "random.shuffle([1, 2])",
    "random.Random().gauss(0, 1)",
    "random.SystemRandom().random()",
    "random.seed(1); random.seed(); random.random()",
]


def build(source: str, file: str = PROJECT) -> dict[str, Any]:
    """Runs `source` as the top level of `file`, and returns its globals."""
    module = {"__file__": file, "os": os, "random": random, "secrets": secrets, "uuid": uuid}
    with randomness.watching():
        exec(f"random.seed()\n{source}", module)
    return module


@pytest.mark.parametrize("draw", DRAWS)
def test_only_packages_may_draw_during_the_build(draw: str) -> None:
    with pytest.raises(RuntimeError, match="draw it inside a function"):
        build(draw)
    build(draw, PACKAGE)


@pytest.mark.parametrize("source", ["value = random.Random(7).random()", "random.seed(7); value = random.random()"])
def test_the_project_may_draw_from_a_seed(source: str) -> None:
    assert build(source)["value"] == random.Random(7).random()


@pytest.mark.parametrize("file", [PROJECT, PACKAGE])
@pytest.mark.parametrize(
    "source, is_reseeded",
    [
        ("made = random.Random()", True),
        ("made = random.Random(7); made.seed()", True),
        ("made = type('Unhashable', (random.Random,), {'__hash__': None})()", True),
        ("made = random.Random(7)", False),
        ("made = random.Random(); made.seed(7)", False),
        ("made = random.Random(); made.setstate(random.Random(7).getstate())", False),
    ],
)
def test_a_generator_without_a_seed_is_seeded_once_in_an_instance(source: str, is_reseeded: bool, file: str) -> None:
    made = build(source, file)["made"]
    built = made.getstate()
    randomness.reseed()
    started = made.getstate()
    randomness.reseed()
    assert (started != built) == is_reseeded and made.getstate() == started


def test_functions_that_the_top_level_keeps_work_in_a_call() -> None:
    before = (os.urandom, random.random, random.Random.seed)
    module = build("from os import urandom\nfrom random import random\ndef draw(): return urandom(8), random()")
    assert module["draw"]() != module["draw"]()
    assert (os.urandom, random.random, random.Random.seed) == before
