"""Secrets as programs, shells and libraries really write them, and look-alikes that must stay."""

import json
from collections import namedtuple

import httpx
import pytest
import requests

from auditcore._log.opening import current_log
from auditcore._model.values import decode, encode

S = "Zq7hunter"
Login = namedtuple("Login", "user password")
HEADERS = {"Accept": "*/*", "X-Api-Key": S}
TEXTS = [
    json.dumps({"access_token": "a" * 5000 + S}),
    json.dumps({"password": f'a"b\\" {S}\\'}),
    json.dumps(json.dumps(json.dumps({"password": f'a"b {S}'}))),
    json.dumps({"x-api-key": ["first", S]}, indent=2),
    json.dumps([{"name": "Authorization", "value": S}]),
    f'{{"password"  :  "cut off {S}',
    repr({"password": f"it's \"{S}"}),
    repr(Login("ann", S)),
    repr(list(HEADERS.items())),
    repr(httpx.Headers(HEADERS).raw),
    repr(f"GET / HTTP/1.1\r\nCookie: a=b; session={S}\r\n\r\n".encode()),
    f"X-Api-Key: {S}",
    f"401 with header x-api-key:{S} sent",
    f"> Authorization: Token {S}\r\n> Accept: */*",
    f'Proxy-Authorization: Digest username="ann", response="{S}"',
    f"Set-Cookie: id={S}; Path=/",
    f"curl -H 'PRIVATE-TOKEN: {S}' https://example.com",
    f"curl -u ann:{S} https://example.com",
    f"mysql --password {S} --host db",
    f"DEBUG=1\nexport HF_TOKEN={S}\n",
    f"DB_PASS=a&b;({S}\r\n",
    f'API_KEY="first line\n{S}"',
    f"[default]\naws_secret_access_key = ab/{S}\n",
    f"db:\n  password: correct horse {S}\n",
    f'  File "app.py", line 3, in <module>\n    connect(password = "{S}")\nKeyError',
    f'os.environ["API_KEY"] = "{S}"',
    f'api_key: str = "{S}"',
    f"<wsse:Password>{S}</wsse:Password>",
    f"postgresql://app:{'a' * 500}{S}@db/x",
    f"{'long_' * 40}password={S}",
]


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_secret_in_text_goes_also_when_the_text_is_inside_json(text):
    log = current_log()
    clean = log.scrub(text)
    assert S not in clean
    assert log.scrub(clean) == clean
    assert S not in json.dumps(log.conceal([text]))
    assert S not in log.scrub(json.dumps({"output": text}))


def test_the_text_around_a_secret_stays():
    clean = json.loads(current_log().scrub(json.dumps({"password": 'a"b\\', "user": "ann"})))
    assert (clean["user"], clean["password"][:17]) == ("ann", "[redacted secret ")
    assert current_log().scrub(f"X-Api-Key: {S}\r\nAccept: */*").endswith("]\r\nAccept: */*")


@pytest.mark.parametrize(
    "value",
    [
        {"accounts": {Login("ann", S)}},
        list(HEADERS.items()),
        ("Authorization", S),
        [["user", "ann"], ["password", S]],
        httpx.Headers(HEADERS),
        httpx.Headers(HEADERS).raw,
        dict(httpx.Headers(HEADERS).raw),
        httpx.Request("GET", "https://example.com", params={"api_key": S}),
        vars(requests.Request("POST", "https://example.com", HEADERS, json={"password": S}).prepare()),
        [{"name": "DB_PASSWORD", "value": S}],
        ["mysql", "--password", S],
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_secret_in_a_structure_goes(value):
    stored = repr(decode(current_log().conceal(value)))
    assert S not in stored
    assert "redacted" in stored


def test_a_named_tuple_keeps_its_other_fields_and_its_encoding():
    assert decode(current_log().conceal(Login("ann", S)))[0] == "ann"
    assert encode(Login("ann", S)) == encode(("ann", S))


@pytest.mark.parametrize(
    "value",
    [
        "def login(user: str, password: str) -> None:",
        "    password: The password of the account.",
        'password = input("password: ")\nprint("done")',
        "token = self.token\nself.api_key = api_key",
        "if token == expected: pass",
        "Reset your password: click the link.",
        "curl -H 'Authorization: Bearer $TOKEN' -H 'X-Api-Key: <your key>'",
        "password: ${DB_PASSWORD}",
        '{"required": ["password", "email"], "NEXT_PAGE_TOKEN": "abc"}',
        {"required": ["password", "email"]},
        {"name": "password", "type": "string"},
        b"\xff\x00 a key",
    ],
)
def test_look_alikes_stay(value):
    assert current_log().conceal(value) == encode(value)


def test_labels_are_redacted_by_name_and_by_shape_and_can_be_found_again():
    labels = current_log().identity.redactor.labels
    stored = labels({"api_key": S, "note": f"password={S}", "tenant": "acme"})
    assert S not in repr(stored)
    assert stored["tenant"] == "acme"
    assert labels(stored) == stored
    assert labels({"api_key": S})["api_key"] == stored["api_key"] != labels({"api_key": "other"})["api_key"]
