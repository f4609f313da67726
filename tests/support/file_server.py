"""A loopback HTTP server with range requests and injectable faults."""

import hashlib
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Fault(NamedTuple):
    status: int | None = None  # sent instead of the file
    disconnect_after: int | None = None  # bytes of the body
    stall: bool = False  # at `disconnect_after`, keep the connection open and send nothing
    ignore_range: bool = False
    chunk_delay: float = 0  # seconds before each chunk


CHUNK_BYTES = 2**14


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # path -> content
        self.faults = defaultdict(list)  # path -> one Fault for each of the next GET requests
        self.requests = []  # (path, requested offset) of each GET request
        self.stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def get_offsets(self, path):
        return [offset for requested_path, offset in self.requests if requested_path == path]


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        """The metadata that huggingface_hub requires."""
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        etag = hashlib.sha256(content).hexdigest()
        self.send_headers(200, len(content), {"ETag": etag, "X-Repo-Commit": "0" * 40})

    def do_GET(self):
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.requests.append((self.path, offset))
        faults = self.server.faults[self.path]
        content = self.server.files.get(self.path)
        fault = faults.pop(0) if faults else Fault()
        if fault.status or content is None:
            return self.send_error(fault.status or 404)
        if fault.ignore_range or not offset:
            body = content
            self.send_headers(200, len(body), {})
        elif offset >= len(content):
            return self.send_error(416)
        else:
            body = content[offset:]
            content_range = f"bytes {offset}-{len(content) - 1}/{len(content)}"
            self.send_headers(206, len(body), {"Content-Range": content_range})
        self.send_body(body[: fault.disconnect_after], fault.chunk_delay)
        if fault.stall:
            self.server.stopped.wait()

    def send_headers(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_body(self, body, chunk_delay):
        with suppress(ConnectionError):  # the client may abandon a slow transfer
            for start in range(0, len(body), CHUNK_BYTES):
                time.sleep(chunk_delay)
                self.wfile.write(body[start : start + CHUNK_BYTES])

    def log_message(self, *_):
        pass
