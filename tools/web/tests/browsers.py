"""Opens a page of a folder in a headless browser, which can reach nothing but the folder's server."""

import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from modules import SECONDS
from serve import Isolating

CHROMIUM = [
    *("chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Its sandbox refuses to run as root.
    *(["--no-sandbox"] if os.getuid() == 0 else []),
]


def command(browser: str, profile: Path) -> list[str]:
    if browser == "chromium":
        return [*CHROMIUM, f"--user-data-dir={profile}"]
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    return ["firefox-esr", "--headless", "--no-remote", "--profile", str(profile)]


def write_page(folder: Path, body: str) -> None:
    """`test.html` and `test.js` post what an asynchronous function with this body returns."""
    (folder / "test.html").write_text('<!doctype html><body><script type="module" src="test.js"></script>')
    (folder / "test.js").write_text(f"""(async () => {{ {body} }})()
        .catch((error) => `${{error}} ${{error.stack}}`)
        .then((result) => fetch("/", {{ method: "POST", body: JSON.stringify(result) }}));""")


def visit(folder: Path, browser: str = "chromium", isolated: bool = True) -> tuple[Any, list[str]]:
    """Gives what `test.html` posts, and the paths fetched. The server forbids `eval`, and knows no `.wasm`."""
    results, fetched = queue.Queue(), []

    class Handler(Isolating if isolated else SimpleHTTPRequestHandler):
        extensions_map = {".wasm": "text/plain"}  # noqa: RUF012

        def end_headers(self):
            self.send_header("Content-Security-Policy", "script-src 'self' 'wasm-unsafe-eval'")
            super().end_headers()

        def do_POST(self):
            results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            fetched.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    with server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        threading.Thread(target=server.serve_forever).start()
        page = f"http://127.0.0.1:{server.server_port}/test.html"
        with subprocess.Popen([*command(browser, Path(profile)), page], start_new_session=True) as process:
            try:
                return results.get(timeout=SECONDS), fetched
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                server.shutdown()
