"""As much of the Hugging Face Hub as reading one dataset takes, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c" * 40


def _entries(files):
    entries = {path.rpartition("/")[0]: {"type": "directory", "oid": COMMIT} for path in files if "/" in path}
    entries |= {p: {"type": "file", "size": len(c), "oid": hashlib.sha1(c).hexdigest()} for p, c in files.items()}
    return {path: {"path": path, **entry} for path, entry in entries.items()}


@contextmanager
def serving(name, files, token=None, on_file=lambda size: None):
    """`files` may change meanwhile. With a `token` the dataset is private. `on_file` is told of the bytes sent."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url, form = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            path, entries = unquote(url.path), _entries(files)
            if token and self.headers.get("Authorization") != f"Bearer {token}":
                self.send_response(401)
                self.send_header("X-Error-Code", "RepoNotFound")
                self.end_headers()
            elif found := re.fullmatch(rf"/datasets/{name}/resolve/\w+/(.*)", path):
                self.send_file(files.get(found[1]))
            elif found := re.fullmatch(rf"/api/datasets/{name}/tree/\w+/?(.*)", path):
                below = f"{found[1]}/".lstrip("/") + (".+" if "recursive=true" in url.query.lower() else "[^/]+")
                self.send([entry for inside, entry in entries.items() if re.fullmatch(below, inside)] or None)
            elif path.startswith(f"/api/datasets/{name}/paths-info/"):
                self.send([entries[inside] for inside in parse_qs(form)["paths"] if inside in entries])
            elif re.fullmatch(rf"/api/datasets/{name}(/revision/\w+)?", path):
                self.send({"id": name, "sha": COMMIT, "siblings": [{"rfilename": inside} for inside in files]})
            else:
                self.send(None)

        do_GET = do_HEAD = do_POST = answer

        def send_file(self, content):
            span = content and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            part = content[int(span[1]) : int(span[2] or len(content)) + 1] if span else content
            on_file(len(part or "") * (self.command == "GET"))
            self.send(part, 206 if span else 200)

        def send(self, content, status=200):
            body = content if isinstance(content, bytes) else json.dumps(content or []).encode()
            self.send_response(404 if content is None else status)
            headers = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
            for header, value in (headers | ({"X-Error-Code": "EntryNotFound"} if content is None else {})).items():
                self.send_header(header, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def log_message(self, *_):
            """Quiet."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
