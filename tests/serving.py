"""A service on a free port of this machine, in a thread, and a plain client for it."""

import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn

from fullfield.service.app import application
from fullfield.service.picture import Picture
from fullfield.service.server import listening
from fullfield.service.twin import Twin


@dataclass
class Client:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def ask(self, method, path, body=None, headers=None):
        """The status, and the JSON or else the bytes."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"} | (headers or {}))
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(content) if is_json else content

    def post(self, row, headers=None):
        return self.ask("POST", "/readings", json.dumps(row), headers)

    def send(self, table):
        """The answers to a table of readings."""
        results = [self.post({"time": time, **row}) for time, row in table.iterrows()]
        assert all(status == 200 for status, _ in results), results
        return [answer for _, answer in results]


@contextmanager
def served(model, log=None, token="", port=0, **asked):
    with listening("127.0.0.1", port) as listener, Twin(model.stream(**asked), log) as twin:
        app = application(twin, Picture(model.layout), "model.nc", token)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
        client = Client(listener.getsockname()[1])
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            client.ask("GET", "/")
            yield client
        finally:
            server.should_exit = True
            thread.join()
