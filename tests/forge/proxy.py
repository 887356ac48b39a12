"""Stands in front of a forge, to make it fail, limit the rate, or stop at a chosen request."""

import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PER_HOP = {"connection", "content-length", "transfer-encoding", "expect"}


class Rule:
    def __init__(self, pattern, nth, times, after, act):
        self.pattern, self.nth, self.times, self.after, self.act = pattern, nth, times, after, act
        self.seen = self.fired = 0

    def takes(self, request):
        if not re.search(self.pattern, request):
            return False
        self.seen += 1
        due = self.seen >= self.nth and (self.times is None or self.fired < self.times)
        self.fired += due
        return due


class Proxy:
    """A rule's `pattern` is searched for in "METHOD /path?query". git's requests pass here too.

    A rule acts from the `nth` match on, `times` times, or for ever if that is None. With `after`,
    the forge gets the request first, so only its answer is lost.
    """

    def __init__(self, port):
        self.requests = []
        self.rules = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy, self._server.target = self, port
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def at(self, pattern, act, *, nth=1, times=1, after=False):
        """Calls `act()` while the client waits. That may kill it, or do a teammate's work.

        If it returns (status, headers, body), that is the answer. False cuts the connection.
        """
        rule = Rule(pattern, nth, times, after, act)
        self.rules.append(rule)
        return rule

    def fail(self, pattern="/api/", status=502, body=b"", headers=None, **when):
        return self.at(pattern, lambda: (status, headers or {}, body), **when)

    def limit(self, pattern="/api/", seconds=1, **when):
        return self.fail(pattern, 429, headers={"Retry-After": str(seconds)}, **when)

    def cut(self, pattern="/api/", **when):
        return self.at(pattern, lambda: False, **when)

    def kill(self, pattern, process, **when):
        """`process()` gives the client, which need not have started yet."""

        def act():
            process().kill()
            return False

        return self.at(pattern, act, **when)

    def rule_for(self, request):
        with self._lock:
            self.requests.append(request)
            return next((rule for rule in self.rules if rule.takes(request)), None)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        rule = self.server.proxy.rule_for(f"{self.command} {self.path}")
        answer = self._forward(body) if rule and rule.after else None
        instead = rule.act() if rule else None
        if instead is False:
            return
        status, headers, data = (
            instead if isinstance(instead, tuple) else answer or self._forward(body)
        )
        try:
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(data)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:  # The client was killed.
            pass

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def _forward(self, body):
        forge = http.client.HTTPConnection("127.0.0.1", self.server.target)
        try:
            forge.request(self.command, self.path, body, _end_to_end(self.headers))
            answer = forge.getresponse()
            return answer.status, _end_to_end(answer.headers), answer.read()
        finally:
            forge.close()


def _end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _PER_HOP}
