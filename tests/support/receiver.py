"""A receiver of webhooks on loopback. Set its `answer` to choose each request's status and headers."""

import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    at: float
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request = Request(time.monotonic(), dict(self.headers), body)
        status, headers = self.server.answer(request)
        self.server.requests.put(request)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.answer = queue.Queue(), lambda request: (200, {})
        self.url = f"http://127.0.0.1:{self.server_port}/T000/hush"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def next(self):
        return self.requests.get(timeout=20)

    def close(self):
        self.shutdown()
        self.server_close()
