"""An outside service on loopback, which logs every call and every answer that it gives."""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Supplier(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, delay):
        """A crash within `delay` seconds of a call leaves its effect in doubt."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.delay = delay
        self.log = []
        self._applied = set()
        self._asked = Counter()
        self._newest = Counter()
        """By run, the latest attempt that has been heard of."""
        self._one_at_a_time = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path, request):
        """Returns the status and the body."""
        with self._one_at_a_time:
            run, attempt = request.get("run"), int(request.get("attempt", 0))
            if path == "/call" and attempt < self._newest[run]:
                return 409, None
            self._newest[run] = max(attempt, self._newest[run])
            subject = request.get("token"), request.get("name")
            self._asked[subject] += 1
            willing = self._asked[subject] > int(request.get("refusals", 0))
            if path == "/quote":
                return 200 if willing else 503, self._asked[subject]
            if path == "/call" and willing:
                self._applied.add(request["key"])
            applied = request["key"] in self._applied
            self.log.append(request | {"path": path, "applied": applied, "at": time.monotonic()})
            return 200, applied

    def handle_error(self, request, client_address):
        """A caller was killed in the middle of its request."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        parts = urlsplit(self.path)
        status, answer = self.server.answer(parts.path, dict(parse_qsl(parts.query)))
        time.sleep(self.server.delay)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
