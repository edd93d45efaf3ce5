"""A made-up supplier on loopback, for sync.py and orders.py: python supplier.py --help"""

import argparse
import bisect
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE_LIMIT = 1000
ENTRIES = ("/charges", "/refunds", "/shipments", "/recalls")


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
        self.ledger: list[dict] = []
        self._numbering = threading.Lock()

    def page(self, after: str, limit: int) -> dict:
        start = bisect.bisect_right(self.products, after, key=lambda product: product["sku"])
        return {"total": len(self.products), "products": self.products[start : start + limit]}

    def confirm(self, key: str, counts: dict) -> dict:
        with self._numbering:
            receipt = {"number": len(self.confirmations) + 1, "key": key, "counts": counts}
            self.confirmations.append(receipt)
        return receipt

    def enter(self, what: str, key: str, details: dict) -> dict:
        """A charge, a shipment or the reverse. The same key again gets the same entry."""
        with self._numbering:
            for entry in self.ledger:
                if entry["key"] == key:
                    return entry
            self.ledger.append(details | {"number": len(self.ledger) + 1, "what": what, "key": key})
            return self.ledger[-1]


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
        if address.path == "/ledger":
            return self.reply(200, {"entries": self.server.ledger})
        for entry in self.server.ledger:
            if address.path == f"/ledger/{entry['key']}":
                return self.reply(200, entry)
        self.reply(404, {"error": "Not found."})

    def do_POST(self) -> None:
        if self.path not in ("/confirmations", *ENTRIES):
            return self.reply(404, {"error": "Not found."})
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            return self.reply(400, {"error": "The body must be JSON."})
        key = self.headers.get("Idempotency-Key", "")
        if self.path not in ENTRIES:
            return self.reply(201, self.server.confirm(key, body))
        if not (key and isinstance(body, dict)):
            return self.reply(400, {"error": "Send a JSON object, and an Idempotency-Key."})
        self.reply(201, self.server.enter(self.path[1:], key, body))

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
