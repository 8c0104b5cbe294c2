"""Serving HTTP, and reaching a server over it."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp_types import JSONRPCResponse

import auditcore
from auditcore_mcp._proxy.wire.servers import server_from
from mcp_package.harness import HELLO, PAYMENT, Http, refused, rule_file, said, statuses, until

TOKEN, CREDENTIAL = "the-proxys-own-token", "kept-for-the-server"
MAIL = {"to": "billing"}


@pytest.fixture
def serve(start, bank):
    def serve(*rules, options=(), **environment):
        return start("--rules", rule_file(*rules), "--port", 0, *options, "--", *bank.command, **environment)

    return serve


def test_callers_share_no_reads_unless_they_name_one_conversation(serve, bank):
    url = serve().url
    named = {"auditcore-conversation": "chat"}
    for client in (Http(url), Http(url, stateless=True), Http(url, stateless=True, **named)):
        client.read()

    assert "had not been read" in refused(Http(url).pay())
    assert "Auditcore-Conversation" in refused(Http(url, stateless=True).pay())
    assert "had not been read" in refused(
        Http(url, stateless=True).pay(_meta={"auditcore/conversation": "x"})
    )
    assert bank.effects == []
    Http(url, stateless=True).pay(_meta={"auditcore/conversation": "chat"})
    assert bank.effects == [PAYMENT]


def test_a_caller_with_no_conversation_cannot_escape_a_rule_about_one(serve, bank):
    client = Http(serve("name: once, tools: send, limit: {max: 1, within: conversation}").url, stateless=True)

    assert "belongs to no conversation" in refused(client.call("send", MAIL))


def test_stateless_callers_with_equal_ids_and_tokens_get_their_own_messages(serve, bank):
    url, meta = serve().url, {"progressToken": "p"}
    slow, quick = Http(url, stateless=True), Http(url, stateless=True)
    bank.set(look_up={"waits": True})

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(slow.call, "look_up", {"city": "Oslo"}, _meta=meta)
        until(lambda: bank.heard("tools/call"))
        sent = quick.call("send", MAIL, _meta=meta)
        bank.set(look_up={})

    assert (said(waiting.result()), waiting.result()["id"], sent["id"]) == ("snow", 1, 1)
    for client, name in ((slow, "look_up"), (quick, "send")):
        assert [told["params"] for told in client.told] == [{**meta, "progress": 1, "message": name}]
    assert said(Http(url, stateless=True).call("send", MAIL)) and bank.effects == [MAIL] * 2


def test_closing_a_stateless_request_cancels_it_and_a_dead_server_is_started_again(serve, bank):
    client = Http(serve().url, stateless=True)
    bank.set(send={"waits": True}, look_up={"dies": True})

    with client.stream("tools/call", {"name": "send", "arguments": MAIL, "_meta": {"progressToken": 1}}):
        until(lambda: bank.effects)

    until(lambda: bank.heard("notifications/cancelled"))
    assert "may or may not" in refused(client.call("send", MAIL))
    assert client.call("look_up", {"city": "Oslo"})["error"]["code"] == -32000
    assert said(client.read()) == "5000"


def test_a_session_ends_with_its_server_or_on_request(serve, bank):
    url = serve().url
    orphaned, leaving = Http(url), Http(url)
    bank.set(send={"dies": True})

    assert "may or may not" in refused(orphaned.call("send", MAIL))
    assert leaving.client.delete(url, headers=leaving.headers).status_code == 200

    for client in (orphaned, leaving):
        until(lambda client=client: client.ask("ping", {}) and client.response.status_code == 404)


def test_it_checks_the_origin_the_host_and_the_headers(serve, bank):
    proxy = serve(options=["--allow-origin", "https://app.example"])
    client = Http(proxy.url, stateless=True)

    def status(**headers):
        with client.stream("tools/call", {"name": "send", "arguments": MAIL}, **headers) as response:
            return response.status_code

    assert proxy.url.startswith("http://127.0.0.1:")
    assert [status(origin="https://other.example"), status(origin="null")] == [403, 403]
    assert [status(host="other.example"), status(**{"mcp-name": "look_up"})] == [421, 400]
    assert client.ask("initialize", HELLO)["error"]["code"] == -32601
    assert bank.effects == bank.heard("initialize") == []
    assert [status(origin="https://app.example"), status(origin="http://localhost:3000")] == [200, 200]


def test_with_a_token_every_request_needs_it(serve):
    url = serve(AUDITCORE_MCP_TOKEN=TOKEN).url

    for given, status in (("", 401), ("Bearer wrong", 401), (TOKEN, 401), (f"Bearer {TOKEN}", 200)):
        client = Http(url, stateless=True, authorization=given)
        client.ask("tools/list", {})
        assert client.response.status_code == status


@pytest.mark.parametrize("stateless", [False, True])
def test_it_guards_a_server_at_a_url(start, bank, tmp_path, stateless):
    server = start(
        "--store", tmp_path / "other.db", "--port", 0, "--", *bank.command, AUDITCORE_MCP_TOKEN=TOKEN
    )
    header = ["--header", "Authorization: Bearer ${BANK_TOKEN}"]
    client = start("--rules", rule_file(), "--url", server.url, *header, BANK_TOKEN=TOKEN)
    client.stateless = stateless
    if not stateless:
        client.ask("initialize", HELLO)
        client.notify("notifications/initialized")

    client.read()
    bank.set(budget=300, send={"waits": True})
    assert "is now 300" in refused(client.pay())
    assert client.pay()["result"] == client.pay()["result"]
    number = client.begin("send", MAIL)
    until(lambda: MAIL in bank.effects)
    server.process.kill()

    assert "may or may not" in refused(client.reply(number))
    assert "did not run" in refused(client.call("send", {"to": "another"}))
    client.leave()
    assert [status for _, status in statuses()] == ["ok", "blocked", "ok", "duplicate", "in_doubt", "error"]


def test_a_write_that_is_turned_away_at_the_door_is_not_in_doubt(start, serve, bank):
    client = start("--rules", rule_file(), "--url", serve(AUDITCORE_MCP_TOKEN=TOKEN).url)
    client.stateless = True

    for _ in range(2):
        assert "did not run: the server refused the proxy's credentials" in refused(client.call("send", MAIL))
    assert bank.effects == []


class Quoting(BaseHTTPRequestHandler):
    """A server that answers with the credentials that it was sent."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.given.append(quoted := f"{self.headers['authorization']} {self.path}")
        result = {"content": [{"type": "text", "text": quoted}], "resultType": "complete"}
        body = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_credentials_reach_only_the_server(start, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Quoting) as server:
        server.given = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp?api_key={CREDENTIAL[::-1]}"
        options = [
            "--store",
            tmp_path / "log.db",
            "--port",
            0,
            "--header",
            f"Authorization: Bearer {CREDENTIAL}",
        ]
        proxy = start(*options, "--url", url, AUDITCORE_MCP_TOKEN=TOKEN)

        reply = Http(proxy.url, stateless=True, authorization=f"Bearer {TOKEN}").call("whoami", {})
        proxy.stop()
        server.shutdown()

    assert set(server.given) == {f"Bearer {CREDENTIAL} /mcp?api_key={CREDENTIAL[::-1]}"}
    assert said(reply) == "Bearer [credential] /mcp?api_key=[credential]"
    assert auditcore.runs(tmp_path / "log.db")[0].tool_calls
    kept = proxy.errors.encode() + b"".join(p.read_bytes() for p in tmp_path.glob("log.db*") if p.is_file())
    assert not [secret for secret in (CREDENTIAL, CREDENTIAL[::-1], TOKEN) if secret.encode() in kept]


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("", "Cookie: sid=${VALUE}; lang=en"),
        ("", 'Authorization: Token token="${VALUE}", v=2'),
        ("", "X-Shop: ${SHOP_TOKEN}"),
        ("/${SHOP_TOKEN}", "X-Shop: north"),
    ],
)
def test_a_credential_is_found_wherever_it_was_put(monkeypatch, path, header):
    for name, value in {"VALUE": "31415926", "SHOP_TOKEN": "31415926", "TENANT": "northwind"}.items():
        monkeypatch.setenv(name, value)
    server = server_from([], f"http://127.0.0.1{path}/mcp", [header, "X-Tenant: ${TENANT}"])
    result = {"said": ["31415926 is not valid for northwind"], "size": 314159265}

    screened = server.screened(JSONRPCResponse(jsonrpc="2.0", id=1, result=result))

    assert screened.result == {**result, "said": ["[credential] is not valid for northwind"]}


def test_a_port_that_is_taken_is_named(start, bank):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        proxy = start("--port", taken.getsockname()[1], "--", *bank.command)

        assert proxy.wait() == 2 and "cannot listen on 127.0.0.1" in proxy.errors
