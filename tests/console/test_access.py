"""Who gets in, and what a request must show."""

import getpass
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest

import auditcore
from auditcore_console._access.sessions import MAX_FOR_ONE_PERSON
from auditcore_console._server import MAX_BODY_BYTES
from support.console import TOKEN, ask, hidden_fields


def test_without_a_valid_token_every_address_of_the_api_answers_401(start):
    console = start()
    paths = console.client(TOKEN).get("/openapi.json").json()["paths"]
    assert len(paths) > 15
    for client in (console.client(), console.client("wrong")):
        for path, methods in paths.items():
            for method in methods:
                answer = client.request(method, re.sub(r"{\w+}", "0", path), content="not JSON")
                assert answer.status_code == (200 if path == "/healthz" else 401), path
    for page in ("/", "/attention", "/runs", "/overview", "/docs", "/?token=wrong", f"/api/me?token={TOKEN}"):
        assert console.client().get(page).status_code == 401


def test_the_link_is_exchanged_for_a_cookie_and_its_token_leaves_the_address(start):
    client = (console := start()).client()
    answer = client.get(f"/runs?tool=refund&token={TOKEN}")
    assert (answer.status_code, answer.headers["location"]) == (303, "/runs?tool=refund")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    me = client.get("/api/me").json()
    assert (me["id"], me["roles"]) == (getpass.getuser(), ["finance", "legal", "operator"])
    client.get(f"/?token={TOKEN}")
    assert client.get("/api/me").json() == me

    for elsewhere in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        pasted = console.client().post("/sign-in", data={"token": f" {TOKEN}\n", "next": elsewhere})
        assert pasted.headers["location"] == "/"


def test_signing_out_ends_every_copy_of_a_session_and_so_does_time(start, monkeypatch):
    console = start(session_seconds=3600)
    leaving, staying, copy = console.person(), console.person(), console.client()
    copy.cookies.update(leaving.cookies)
    assert copy.get("/api/me").status_code == 200
    assert leaving.get("/sign-out").status_code == 405
    assert leaving.post("/sign-out").status_code == 303
    assert (copy.get("/api/me").status_code, staying.get("/api/me").status_code) == (401, 200)

    for _ in range(MAX_FOR_ONE_PERSON):
        latest = console.person()
    assert (staying.get("/api/me").status_code, latest.get("/api/me").status_code) == (401, 200)
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert latest.get("/api/me").status_code == 401


def test_a_forged_form_approves_nothing(start):
    console = start()
    review = ask(500).review.id
    person, other = console.person(), console.person()
    del person.headers["X-CSRF-Token"]
    form = hidden_fields(person.get(f"/reviews/{review}").text)
    for data, headers in [
        ({"shown": form["shown"]}, {}),
        ({**form, "csrf": ""}, {}),
        ({**form, "csrf": other.headers["X-CSRF-Token"]}, {}),
        (form, {"Origin": "http://127.0.0.1:1"}),
        (form, {"Origin": "null"}),
    ]:
        assert person.post(f"/reviews/{review}/approve", data=data, headers=headers).status_code == 403
    assert person.post(f"/api/reviews/{review}/approve", json={}).status_code == 403
    assert person.get(f"/reviews/{review}/approve", params=form).status_code == 405
    assert auditcore.review(review).state == "pending"
    own = person.post(f"/reviews/{review}/approve", data=form, headers={"Origin": console.url})
    assert own.status_code == 303 and auditcore.review(review).state == "approved"


def test_another_host_name_is_refused_but_a_tunnel_and_a_probe_are_not(start):
    client = start().client(TOKEN)
    for host, status in {
        "example.com": 400,
        "127.0.0.1.example.com": 400,
        "[": 400,
        "localhost:9": 200,
    }.items():
        assert client.get("/api/me", headers={"Host": host}).status_code == status
    assert client.get("/healthz", headers={"Host": "pod-7"}).json() == {"status": "ok"}


def test_every_answer_carries_the_policy(start):
    console = start()
    for client, path in [
        (console.client(), "/"),
        (console.client(TOKEN), "/"),
        (console.client(TOKEN), "/no"),
    ]:
        headers = client.get(path).headers
        assert headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["content-security-policy"] and headers["cache-control"] == "no-store"


def test_size_and_rate_are_limited(start):
    console = start()
    client, signed_in = console.client(TOKEN), console.person()
    large = b" " * (MAX_BODY_BYTES + 1)
    assert client.post("/api/pause", content=large).status_code == 413
    assert client.post("/api/pause", content=iter([large])).status_code == 413
    assert any(client.post("/api/pause").status_code == 429 for _ in range(1000))
    guesser = console.client("wrong")
    refusal = next(answer for _ in range(500) if (answer := guesser.get("/api/me")).status_code != 401)
    assert refusal.status_code == 429 and int(refusal.headers["retry-after"]) >= 1
    assert signed_in.get("/").status_code == 200


def test_sign_in_uses_state_nonce_and_pkce_and_returns_to_the_page(start, issuer):
    client = (console := start(issuer)).client()
    assert client.get("/runs?tool=x").headers["location"] == "/sign-in?next=%2Fruns%3Ftool%3Dx"
    assert client.get("/api/reviews").status_code == 401
    asked = parse_qs(urlsplit(client.get("/sign-in").headers["location"]).query)
    assert {"state", "nonce", "code_challenge"} <= asked.keys() and asked["code_challenge_method"] == ["S256"]

    back = console.callback_for(client, "bob", then="/runs?tool=x")
    assert console.client().get(back).status_code == 401  # Another browser did not begin this sign-in.
    assert client.get(back).headers["location"] == "/runs?tool=x"
    me = client.get("/api/me").json()
    assert (me["id"], me["roles"]) == ("bob@example.com", ["finance"])
    assert client.get(back).status_code == 401


def test_an_unverified_address_or_an_unrelated_group_gets_no_session(start, issuer):
    console = start(issuer)
    for name, why in {"mallory": "has not verified the address", "sam": "has no role here"}.items():
        client = console.client()
        answer = client.get(console.callback_for(client, name))
        assert answer.status_code == 403 and why in answer.text
        assert client.get("/api/me").status_code == 401
    assert console.client().get(f"/?token={TOKEN}").headers["location"].startswith("/sign-in")
    assert console.client().post("/sign-in", data={"token": TOKEN}).status_code == 404


def test_claims_and_their_values_can_have_other_names(start, issuer):
    claims = {"identity_claim": "sub", "roles_claim": "realm_access.roles"}
    me = start(issuer, claims, roles=["finance=7F3A", "operator=admins"]).person("kim").get("/api/me").json()
    assert (me["id"], me["roles"]) == ("kim", ["finance"])


def test_a_script_signs_in_with_an_id_token_made_for_this_console(start, issuer):
    web = (console := start(issuer)).client()

    def id_token(client_id):
        where = {"client_id": client_id, "redirect_uri": console.url}
        asked = {**where, "response_type": "code", "scope": "openid email", "nonce": f"{time.time()}"}
        back = web.post(f"{issuer}/oauth2/authorize", params=asked, data={"sub": "ann"}).headers["location"]
        grant = {**where, "grant_type": "authorization_code", "code": parse_qs(urlsplit(back).query)["code"]}
        return web.post(f"{issuer}/oauth2/token", data={**grant, "client_secret": "s"}).json()["id_token"]

    own = id_token("console")
    assert console.client(own).get("/api/me").json()["id"] == "ann@example.com"
    for wrong in (id_token("another-app"), own[:-8] + "A" * 8, "a.b.c", "e30.e30."):
        assert console.client(wrong).get("/api/me").status_code == 401


def test_behind_a_tls_proxy_the_public_address_rules(start, issuer):
    console = start(issuer, url="https://console.example.com")
    assert console.client().get("/sign-in").status_code == 400
    proxy = console.client(Host="console.example.com")
    begun = proxy.get("/sign-in")
    back = urlsplit(
        console.client().post(begun.headers["location"], data={"sub": "otto"}).headers["location"]
    )
    assert back[:3] == ("https", "console.example.com", "/sign-in/callback")
    cookie = {"Cookie": begun.headers["set-cookie"].partition(";")[0]}
    entered = proxy.get(f"{back.path}?{back.query}", headers=cookie)
    session = entered.headers.get_list("set-cookie")[0]
    assert session.startswith("__Host-auditcore-session") and "Secure" in session
    assert "max-age" in entered.headers["strict-transport-security"]
    proxy.headers["Cookie"] = session.partition(";")[0]
    form = {"csrf": proxy.get("/api/me").json()["csrf"]}
    for origin, status in {"http://console.example.com": 403, "https://console.example.com": 303}.items():
        assert proxy.post("/sign-out", data=form, headers={"Origin": origin}).status_code == status


def test_a_provider_that_is_down_is_named_as_the_cause(start):
    with start() as stopped:
        pass
    answer = start(stopped.url).client().get("/sign-in")
    assert answer.status_code == 502 and "provider does not answer" in answer.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--host 0.0.0.0", "needs sign-in"),
        ("--url https://console.example.com", "needs sign-in"),
        ("--issuer https://id.example.com", "needs --client-id"),
        ("--client-id console", "needs --issuer"),
        ("--issuer http://id.example.com --client-id c", "must begin with https://"),
        (
            "--issuer https://id.example.com --client-id c --url http://example.com",
            "must begin with https://",
        ),
        ("--issuer https://id.example.com --client-id c --url https://example.com/x", "a host of its own"),
        ("--role finance=", "expected ROLE or ROLE=VALUE"),
        ("--session-hours 0", "more than 0"),
        ("--app no_such_module", "cannot import"),
    ],
)
def test_an_unsafe_or_unusable_setup_does_not_start(cli, options, message):
    finished = cli("serve", "--port", 0, *options.split())
    assert finished.code == 2 and message in finished.err


def test_a_port_in_use_is_named(cli, start):
    port = urlsplit(start().url).port
    finished = cli("serve", "--port", port)
    assert finished.code == 2 and f"port {port}" in finished.err
