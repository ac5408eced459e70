"""A small web server on loopback, for the product to fetch from."""

import http.server
import threading
from contextlib import contextmanager


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers.get(self.path, [404])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(answer):
            answer(self)
            return
        status, body = (answer, b"") if isinstance(answer, int) else (200, answer)
        if status == 200 and (wanted := self.headers["Range"]):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def web_server():
    """`answers` maps a path to bodies, statuses or handlers, of which the last repeats. `asked` lists the requests."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as running:
        running.answers, running.asked, running.url = {}, [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
