import json

import pytest

from top_level.jiter import from_json


@pytest.mark.parametrize(
    "text, without_cut_strings, with_them",
    [
        ("{", {}, {}),
        ('{"a', {}, {}),
        ('{"a": ', {}, {}),
        ('{"a": 12', {"a": 12}, {"a": 12}),
        ('{"a": 1, "b": tr', {"a": 1}, {"a": 1}),
        ('{"a": [1, {"b": "x, ]', {"a": [1, {}]}, {"a": [1, {"b": "x, ]"}]}),
        ('["a\\"b", "c\\u00', ['a"b'], ['a"b', "c"]),
        ('[[1], "c\\', [[1]], [[1], "c"]),
    ],
)
def test_a_partial_text_gives_what_is_whole(text, without_cut_strings, with_them):
    assert from_json(text.encode(), partial_mode=True) == without_cut_strings
    assert from_json(text.encode(), partial_mode="trailing-strings") == with_them


def test_every_start_of_an_object_can_be_read():
    value = {"a": [1.5e-7, None, {"é\n": 'x"😀'}], "b": {}}
    text = json.dumps(value, ensure_ascii=False).encode()
    read = [from_json(text[:length], partial_mode=True) for length in range(1, len(text) + 1)]
    assert read[-1] == value and all(each.keys() <= value.keys() for each in read)


@pytest.mark.parametrize(
    "text, options",
    [(b'{"a": 1', {}), (b"NaN", {"allow_inf_nan": False}), (b"[oops, 1, 2", {"partial_mode": True})],
)
def test_a_mistake_is_a_value_error(text, options):
    with pytest.raises(ValueError):
        from_json(text, **options)
