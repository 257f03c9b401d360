"""Stands between the operator and the API server, so that a test can see and spoil what passes."""

import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes
    token: str

    @property
    def watch(self):
        return "watch=true" in self.path

    @property
    def write(self):
        return self.method != "GET" and "dryRun" not in self.path


class Proxy:
    """`before(request)` may give a status to answer with, and so may `after(request, status)`."""

    def __init__(self, plane, stack):
        self.requests, self.before, self.after = [], lambda request: None, lambda request, status: None
        self._silenced = 0
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            wbufsize = -1

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, body, self.headers.get("Authorization", "")[7:])
                proxy.requests.append(request)
                headers = {
                    name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers
                }
                if status := proxy.before(request):
                    return self.refuse(status)
                opened = proxy._silenced
                with plane.stream(self.command, self.path, body, headers) as reply:
                    if status := proxy.after(request, reply.status_code):
                        return self.refuse(status)
                    self.begin(reply.status_code, reply.headers.get("Content-Type", ""))
                    for chunk in reply.iter_bytes():
                        if not request.watch or opened == proxy._silenced:
                            self.wfile.write(chunk)
                            self.wfile.flush()
                return None

            def refuse(self, status):
                self.begin(status, "application/json")
                self.wfile.write(b'{"kind": "Status", "message": "made up", "code": %d}' % status)

            def begin(self, status, form):
                self.send_response(status)
                self.send_header("Content-Type", form)
                self.end_headers()
                self.wfile.flush()

            def handle(self):
                with suppress(OSError, httpx.HTTPError):  # either end may be killed
                    super().handle()

            def log_message(self, *_):
                pass

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass

        server, tls = Server(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, plane.certificate.with_suffix(".key"))
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        self.url = f"https://127.0.0.1:{server.server_port}"

    def silence_watches(self):
        """Those that are open stay open, and say no more."""
        self._silenced += 1
