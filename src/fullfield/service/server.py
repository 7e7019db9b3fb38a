"""The socket, and the server that runs on it until it is stopped."""

import errno
import gc
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

from fullfield.io.stopping import on_stop
from fullfield.messages import FullfieldError, log

GRACE = 2  # seconds for requests to finish after a signal
TURN = 2e-4  # seconds for which a thread that draws may keep an answer waiting; Python's own is 5 ms
KEEP_ALIVE = 75  # seconds, so that a logger that posts each minute keeps its connection


def listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise FullfieldError(
                f"Port {port} is in use. Stop what uses it, or give another --port."
            ) from None
        raise FullfieldError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
        ) from None
    # Connections inherit this. Without it, the body of an answer waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=GRACE,
    )
    server = uvicorn.Server(config)

    def stop(number: int, frame: object) -> None:
        server.should_exit = True

    host, port = listener.getsockname()[:2]
    address = f"[{host}]" if ":" in host else host
    sys.setswitchinterval(TURN)
    gc.freeze()  # or a collection would stall an answer, to look through all that was imported
    with on_stop(stop):
        log.info(f"Serving on http://{address}:{port}/ until Ctrl-C.")
        server.run([listener])
