"""The HTTP server: listens on loopback, and answers only requests with its token and a trusted Host header."""

import mimetypes
import os
import secrets
import socket
import subprocess
import sys
import threading
from typing import Any, Self

from flask import Blueprint, Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from tftrack.errors import InputError, describe_error

_LOOPBACK_ADDRESS = "127.0.0.1"
# Any port matches, because a tunnel may use another. A leading dot matches subdomains.
_LOOPBACK_HOSTS = (_LOOPBACK_ADDRESS, "localhost")
_COLAB_PROXY_HOSTS = (".codatalab-user-runtimes.internal", ".colab.dev", ".colab.googleusercontent.com")
_MAX_PORT = 65535
_MAX_REQUEST_BYTES = 1 << 16
_POLL_INTERVAL = 0.1  # Seconds.
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",  # The URL contains the token.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class ReviewServer:
    """Serves the page and `routes` from background threads until it is closed.

    Args:
        port: 0 selects a free port.

    Attributes:
        path: the page's URL path, which contains the token.
    """

    def __init__(self, routes: Blueprint, port: int = 0) -> None:
        if not 0 <= port <= _MAX_PORT:
            raise InputError(f"port must be from 0 to {_MAX_PORT}, got {port}")
        token = secrets.token_urlsafe(24)
        app = create_app(routes, token)
        # Werkzeug would print its own message and exit if the port is in use.
        with socket.create_server((_LOOPBACK_ADDRESS, port)) as listener:
            self.port: int = listener.getsockname()[1]
            self._server = make_server(
                _LOOPBACK_ADDRESS, self.port, app, threaded=True, request_handler=_SilentHandler, fd=listener.fileno()
            )
        self.path = f"/{token}/"
        self.url = f"http://{_LOOPBACK_ADDRESS}:{self.port}{self.path}"
        threading.Thread(target=self._server.serve_forever, args=[_POLL_INTERVAL], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def describe_forwarding(self) -> str:
        return f"From another computer, first run: ssh -L {self.port}:{_LOOPBACK_ADDRESS}:{self.port} HOST"


class _SilentHandler(WSGIRequestHandler):
    def log(self, *_: Any) -> None:  # type: ignore[override]
        """Omits the access log, whose lines contain the token."""


def create_app(routes: Blueprint, token: str) -> Flask:
    """Mounts the page and `routes` at /`token`/. Errors are JSON objects with a one-line `error`."""
    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may say text/plain, which browsers reject.
    app = Flask(__name__, static_url_path=f"/{token}/static")
    is_colab = "COLAB_RELEASE_TAG" in os.environ
    app.config["TRUSTED_HOSTS"] = [*_LOOPBACK_HOSTS, *(_COLAB_PROXY_HOSTS if is_colab else ())]
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.register_blueprint(routes, url_prefix=f"/{token}")
    app.add_url_rule(f"/{token}/", "page", lambda: app.send_static_file("index.html"))

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "the token is missing or wrong: open the URL that the command printed")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_RESPONSE_HEADERS)
        return response

    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(InputError, lambda error: ({"error": describe_error(error)}, 400))
    app.register_error_handler(OSError, lambda error: ({"error": describe_error(error)}, 500))
    return app


def can_open_browser() -> bool:
    """Returns False on Linux without a display or $BROWSER, where `webbrowser` would start a text-mode browser."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def open_browser(url: str) -> None:
    """Uses a subprocess, because a browser may block, and may print to standard output, which carries the track."""
    null = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", url]
    subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)


def wait_for_event(event: threading.Event) -> None:
    """Waits in short intervals, because Ctrl-C does not interrupt an indefinite wait on Windows."""
    while not event.wait(_POLL_INTERVAL):
        pass
