"""A server that takes a daemon's notifications."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

SECRET = "T0SECRET1path"


class Receiver:
    """It answers with `status`, once `answering` is set. An answer quotes the secret path."""

    def __init__(self):
        self.status, self.tries, self.accepted = 200, [], []
        self.answering = Event()
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError, ValueError):  # the daemon was killed
                    message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                    status = receiver.status
                    receiver.tries.append(message)
                    receiver.answering.wait()
                    if status == 200:
                        receiver.accepted.append(message)
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(self.path.encode())

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/{SECRET}"
        self.flags = ["--notify-url", self.url]
        Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def told(self, pipeline_id):
        """The types of the accepted messages that name it. One that came twice counts once."""
        messages = {message["id"]: message for message in list(self.accepted)}.values()
        return [message["type"].removeprefix("pipeline.") for message in messages
                if pipeline_id in [each["id"] for each in message["pipelines"]]]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
