import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cckd.pipeline.config import Config, resolve_config
from cckd.profiles.tables import convert_table, load_table

SOUND = msgspec.json.encode(resolve_config("data", {"bands": "1,2"}))
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text("ab ", max_size=3) | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "kd", "shift"]), inner),
    max_leaves=3,
)


def keys(table, above=()):
    for key, value in table.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from keys(value, (*above, key))


@settings(max_examples=300)
@given(st.sampled_from(list(keys(msgspec.json.decode(SOUND)))), VALUES)
def test_any_wrong_value_is_named_by_its_key_in_plain_words(key, value):
    table = place = msgspec.json.decode(SOUND)
    for step in key[:-1]:
        place = place[step]
    place[key[-1]] = value
    message = None
    try:
        convert_table(table, Config)
    except ValueError as error:
        message = str(error)
    assert message is None or (".".join(key) in message and "`" not in message)


@given(st.text('ab=[]{}"\\.,1 \n\r\xa0', max_size=20))
def test_broken_toml_is_named_by_its_line(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("toml") / "a.toml"
    path.write_text(f"{text}\n= 1")
    with pytest.raises(ValueError, match=r"line \d+, .* is not valid TOML"):
        load_table(path)
