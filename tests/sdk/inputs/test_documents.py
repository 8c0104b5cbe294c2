from datetime import date
from pathlib import Path

import pytest

import auditcore
from auditcore._inputs.documents import load_document
from auditcore._inputs.frameworks import adapter_for


def load(text, name="file.yaml"):
    Path(name).write_text(text, encoding="utf-8")
    return load_document(name)


def test_scalars_follow_yaml_1_2():
    document = load("[no, 12:30, 007, 0x10, 1e3, 1_000, ~, true, '5', !!str 6, 2024-01-02, 2024-13-45]")
    assert document.data == [
        "no",
        "12:30",
        7,
        16,
        1000.0,
        1000,
        None,
        True,
        "5",
        "6",
        date(2024, 1, 2),
        "2024-13-45",
    ]


def test_merged_keys_yield_to_own_and_earlier_ones():
    document = load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n")
    assert document.data["c"] == {"x": 3, "y": 1, "z": 2}


def test_lines_of_json_are_found_past_text_that_looks_like_json():
    document = load('{"a": "[\\"{,",\n\n "b": [1,\n {"c": 2}]}', "file.json")
    assert [document.line(place) for place in (["a"], ["b"], ["b", 1, "c"], ["b", 1, "absent"])] == [
        1,
        3,
        4,
        4,
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 300))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.yaml", BOMB, "line 10: aliases expand past the limit"),
        ("f.yaml", CHAIN, "line 200: nested deeper than the limit of 200"),
        ("f.yaml", "- " * 5000 + "x", "nested deeper than the limit of 200"),
        ("f.json", "[" * 100_000, "nested deeper than the limit of 200"),
        ("f.json", "[" * 201 + "]" * 201, "nested deeper than the limit of 200"),
        ("f.yaml", "a: &a [*a]", "line 1: the alias [*]a names no anchor"),
        ("f.yaml", "a: 1\n---\nb: 2", "line 3: a second document"),
        ("f.yaml", "a: !!python/object:os.system x", "line 1: the tag .* is not supported"),
        ("f.yaml", "a: {{x}}", "line 1: a key cannot be a list or a mapping"),
        ("f.yaml", "a:\n\t- b", "line 2: not valid YAML"),
        ("f.yaml", "a: 1\nb: \x00", "line 2: not valid YAML"),
        ("f.json", '{"a": 1,\n"a": 2}', "line 2: duplicate key 'a', first on line 1"),
        ("f.json", '{"a": 1,\n"b": }', "line 2: not valid JSON"),
    ],
    ids=range(13),
)
def test_unusable_text_names_its_line(name, text, message):
    with pytest.raises(auditcore.InputError, match=f"^{name}: .*{message}"):
        load(text, name)


def test_limits_are_adjustable():
    assert load("[" * 200 + "]" * 200, "f.json").data
    auditcore.configure(max_depth=2, max_file_bytes=20)
    with pytest.raises(auditcore.InputError, match="limit of 2 "):
        load("[[[1]]]")
    with pytest.raises(auditcore.InputError, match="larger than the limit of 20 bytes"):
        load("a: " + "x" * 20)


def test_a_framework_without_its_adapter_says_how_to_install_it(monkeypatch):
    from importlib.metadata import EntryPoints

    monkeypatch.setattr("auditcore._inputs.frameworks.entry_points", lambda group: EntryPoints())
    mine = type("Mine", (type("Crew", (), {"__module__": "crewai.crew"}),), {})
    assert adapter_for(object()) is None
    for app in (mine, mine()):
        with pytest.raises(auditcore.InputError, match=r"pip install .*packages/auditcore-crewai"):
            adapter_for(app)
