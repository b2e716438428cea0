"""moto's S3 server on loopback, behind a proxy that can be slow, refuse, reset and lose replies."""

import contextlib
import http.client
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """`fault` gets each request's method and path, and returns None, "503", "reset" or "lost reply"."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.latency, self.fault, self.requests = upstream, 0.0, lambda method, path: None, []
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
        }

    def forward(self, method, path, body=b"", headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.upstream)) as connection:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return reply, reply.read()

    def handle_error(self, *_):
        """Clients are killed in the middle of requests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.path)
        time.sleep(self.server.latency)
        if fault == "503":
            return self.answer(503, [], b"<Error><Code>SlowDown</Code></Error>")
        if fault != "reset":
            reply, data = self.server.forward(self.command, self.path, body, dict(self.headers))
        if fault:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return None
        return self.answer(reply.status, reply.getheaders(), data)

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "connection", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """A proxy whose server has one bucket, called "bucket"."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        Proxy(port) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            for _ in range(600):
                with contextlib.suppress(ConnectionError):
                    proxy.forward("PUT", "/bucket")
                    break
                time.sleep(0.1)
            yield proxy
        finally:
            proxy.shutdown()
            server.kill()
