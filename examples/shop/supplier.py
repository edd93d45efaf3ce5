"""A made-up supplier on loopback, for sync.py: python supplier.py [--port N] [--products N]"""

import argparse
import bisect
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE_LIMIT = 1000


class Supplier(ThreadingHTTPServer):
    """It takes every confirmation as a new one, so a sync that posts twice shows twice."""

    def __init__(self, port: int = 0, products: int = 5000) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.products = [
            {"sku": f"SUP-{n:07}", "name": f"Part {n}", "price": (99 + n) / 100, "stock": n % 50}
            for n in range(1, products + 1)
        ]
        self.confirmations: list[dict] = []
        self._numbering = threading.Lock()

    def page(self, after: str, limit: int) -> dict:
        start = bisect.bisect_right(self.products, after, key=lambda product: product["sku"])
        return {"total": len(self.products), "products": self.products[start : start + limit]}

    def confirm(self, key: str, counts: dict) -> dict:
        with self._numbering:
            receipt = {"number": len(self.confirmations) + 1, "key": key, "counts": counts}
            self.confirmations.append(receipt)
        return receipt


class Handler(BaseHTTPRequestHandler):
    server: Supplier

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path == "/products":
            limit = query.get("limit", "100")
            if not (limit.isdecimal() and len(limit) < 10 and int(limit) <= PAGE_LIMIT):
                return self.reply(400, {"error": f"limit must be from 0 to {PAGE_LIMIT}."})
            return self.reply(200, self.server.page(query.get("after", ""), int(limit)))
        for receipt in self.server.confirmations:
            if address.path == f"/confirmations/{receipt['key']}":
                return self.reply(200, receipt)
        self.reply(404, {"error": "Not found."})

    def do_POST(self) -> None:
        if self.path != "/confirmations":
            return self.reply(404, {"error": "Not found."})
        try:
            counts = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            return self.reply(400, {"error": "The body must be JSON."})
        self.reply(201, self.server.confirm(self.headers.get("Idempotency-Key", ""), counts))

    def reply(self, status: int, body: dict) -> None:
        content = json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):  # The client may have been killed.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a made-up supplier on loopback.")
    parser.add_argument("--port", type=int, default=8001)
    parser.add_argument("--products", type=int, default=5000, help="how many it sells")
    arguments = parser.parse_args()
    try:
        supplier = Supplier(arguments.port, arguments.products)
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {arguments.port}: {error}")
    with supplier, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving {supplier.url}", flush=True)
        supplier.serve_forever()
