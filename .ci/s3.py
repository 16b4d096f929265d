"""A real S3 server on loopback, behind a proxy that counts requests and can spoil some."""

import http.client
import json
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BUCKET, KEY, SECRET = "bucket", "test-key-id", "test-secret-value"
PORTS = ["master.port", "volume.port", "filer.port", "s3.port"]


class S3(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, ports: dict[str, int]):
        super().__init__(("127.0.0.1", 0), Relay)
        self.ports, self.lock = ports, threading.Lock()
        self.requests, self.is_flaky = 0, False

    def variables(self, *, direct: bool = False) -> dict[str, str]:
        """Everything is given, so that no client looks for a cloud."""
        port = self.ports["s3.port"] if direct else self.server_port
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients are killed, and hang up."""

    def put(self, path: str, content: bytes) -> None:
        url = f"http://127.0.0.1:{self.ports['filer.port']}/buckets/{BUCKET}/{path}"
        urllib.request.urlopen(urllib.request.Request(url, content, method="PUT")).close()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: S3

    def relay(self) -> None:
        with self.server.lock:
            self.server.requests += 1
            turn = self.server.requests % 5 if self.server.is_flaky else None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if turn == 0:
            return self.send_error(503)
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.ports["s3.port"])
        upstream.request(self.command, self.path, body, dict(self.headers))
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        # The request has taken effect, and the client is told that it has not.
        if turn == 2 and "uploadId" not in self.path:
            return self.send_error(500)
        self.send_response(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        if not answer.getheader("Content-Length"):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def log_message(self, *_: object) -> None:
        pass


def free_ports(names: list[str]) -> dict[str, int]:
    with ExitStack() as stack:
        sockets = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names
        }
        return {name: held.getsockname()[1] for name, held in sockets.items()}


@contextmanager
def running(weed: Path, folder: Path) -> Iterator[S3]:
    folder.mkdir()
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {
        "name": "test",
        "credentials": credentials,
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = free_ports([*PORTS, *(f"{name}.grpc" for name in PORTS)])
    options = (
        "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0 "
        "-master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=32 "
        "-volume.minFreeSpace=0"
    )
    command = [
        str(weed),
        "server",
        *options.split(),
        *(f"-{name}={n}" for name, n in ports.items()),
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
        S3(ports) as s3,
    ):
        threading.Thread(target=s3.serve_forever).start()
        try:
            for tries in range(600, -1, -1):
                try:
                    s3.put("ready", b"made the bucket")
                    socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                    break
                except OSError:
                    assert tries and process.poll() is None, (folder / "log").read_text()
                    time.sleep(0.2)
            yield s3
        finally:
            s3.shutdown()
            process.kill()
