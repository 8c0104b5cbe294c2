"""A link on loopback between clients and a test's own PostgreSQL server, which can be slow or fail."""

import asyncio
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

_GOODBYE = b"X\0\0\0\4"


class _End(asyncio.Protocol):
    transport = None

    def __init__(self, on_data, on_close, on_open=lambda: None):
        self._on_open = on_open
        self.data_received, self.connection_lost = on_data, lambda _: on_close()

    def connection_made(self, transport):
        self.transport = transport
        self._on_open()

    def write(self, data):
        if self.transport and not self.transport.is_closing():
            self.transport.write(data)

    def close(self):
        if self.transport:
            self.transport.close()


class _Connection:
    """A round trip begins with the first bytes that the client sends after the server's last."""

    def __init__(self, link):
        self.client = _End(self._from_client, self._client_left, self._client_came)
        self.server = _End(self._from_server, self._server_left)
        self.fault = None
        self._link, self._is_asking = link, False
        self._held = None
        """A request that is kept from the server."""

    def _client_came(self):
        self.client.transport.pause_reading()
        self._reaching = self._link.loop.create_task(self._reach_server())

    async def _reach_server(self):
        if not self._link.is_down:
            await self._link.loop.create_connection(lambda: self.server, "127.0.0.1", self._link.port)
        if self._link.is_down:
            self.cut()
        else:
            self._link.connections.add(self)
            self.client.transport.resume_reading()

    def let_through(self):
        held, self._held = self._held or [], None
        for data in held:
            self._carry(self.server.write, data)

    def cut(self):
        self.client.close()
        self.server.close()

    def _carry(self, action, *arguments):
        if seconds := self._link.round_trip_seconds / 2:
            self._link.loop.call_later(seconds, action, *arguments)
        else:
            action(*arguments)

    def _from_client(self, data):
        link = self._link
        if not self._is_asking and data != _GOODBYE:
            self._is_asking = True
            link.round_trips += 1
            self.fault = link.fault if link.fault and link.fault.at == link.round_trips else None
            if self.fault and self.fault.kind != "lose_reply":
                self._held = []
                self.fault.strike(self)
        if self._held is not None:
            self._held.append(data)
        elif not link.is_silent:
            self._carry(self.server.write, data)

    def _from_server(self, data):
        self._is_asking = False
        if self.fault and self.fault.kind == "lose_reply":
            self.fault.strike(self)
        elif self.fault and self.fault.kind == "late_request":
            self.cut()
        elif not self._link.is_silent:
            self._carry(self.client.write, data)

    def _client_left(self):
        if not (self.fault and self.fault.kind == "late_request"):
            self._carry(self.server.close)

    def _server_left(self):
        self._link.connections.discard(self)
        self._carry(self.client.close)
        if self.fault:
            self.fault.is_over.set()


class Fault:
    """What goes wrong at one round trip. With `outage`, every other connection is cut too, until `mend`.

    A `stall` holds the request back while its client waits. A `late_request` is one that its client has
    given up on, and that reaches the server all the same.
    """

    KINDS = ("lose_request", "lose_reply", "stall", "late_request")

    def __init__(self, link, kind, at, outage, on_strike):
        self.kind, self.at, self.has_struck = kind, at, False
        self.is_over = threading.Event()
        self._link, self._outage, self._on_strike = link, outage, on_strike

    def strike(self, connection):
        self._connection, self.has_struck = connection, True
        if self._outage:
            self._link.is_down = True
            for other in self._link.connections - {connection}:
                other.cut()
        if self.kind == "late_request":
            connection.client.close()
        elif self.kind != "stall":
            connection.cut()
        self._on_strike()

    def mend(self):
        self._link.is_down = False
        if self.kind == "stall":
            self._link.loop.call_soon_threadsafe(self._connection.let_through)

    def deliver(self):
        """Let a late request arrive, and wait until the server has dealt with it."""
        if self.kind == "late_request":
            self._link.loop.call_soon_threadsafe(self._connection.let_through)
            assert self.is_over.wait(60)


class Link:
    """Clients use `url`. While it `is_silent`, it takes connections and bytes, and passes nothing on."""

    def __init__(self, direct, round_trip_seconds=0.0):
        self.direct, self.port = direct, urlsplit(direct).port
        self.round_trip_seconds = round_trip_seconds
        self.round_trips = 0
        self.is_down = self.is_silent = False
        self.fault = None
        self.connections = set()

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        listening = self.loop.create_server(lambda: _Connection(self).client, "127.0.0.1", 0)
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self._listener = self._on_loop(listening)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = self.direct.replace(f":{self.port}/", f":{port}/") + "?sslmode=disable&gssencmode=disable"
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self._listener.close)
        self.cut()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def cut(self):
        async def cut_all():
            for connection in list(self.connections):
                connection.cut()
            await asyncio.sleep(0)

        self._on_loop(cut_all())

    def go_down(self):
        self.is_down = True
        self.cut()

    def come_back(self):
        if self.is_silent:
            self.cut()
        self.is_down = self.is_silent = False

    @contextmanager
    def outage(self):
        self.go_down()
        try:
            yield
        finally:
            self.come_back()

    def plan(self, kind, after, *, outage, on_strike):
        """A fault at that round trip from now, counting from 1."""
        self.fault = Fault(self, kind, self.round_trips + after, outage, on_strike)
        return self.fault
