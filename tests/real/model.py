"""A scripted model on loopback. Give each session its own.

    script = model.script("parley join c --as a", "echo done")
    session.prompt(script.cue)
    joined, done = script.wait()

`model.run(session, command)` is short for that. After `model.follow_notices(reply="Done.")` it
acts as an agent does on a Parley notice. To all else it says "ok".
"""

import json
import re
import shlex
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real.protocols import BY_PATH, Call, Use
from tests.support import TIMEOUT, until

NOTICE = re.compile(
    r"\[Parley #(?P<seq>\d+) pending[^\n]*?"
    r"parley recv (?P<channel>\S+) (?P<options>[^\n]*?) --last-seen[^\n]*"
)


class Request:
    def __init__(self, headers, body, entries):
        self.headers, self.body, self.entries = headers, body, entries
        answered = [i for i, entry in enumerate(entries) if entry.role == "assistant"]
        self.new = entries[answered[-1] + 1 :] if answered else entries
        self.text = "\n".join(entry.text for entry in self.new)
        """What the model has not answered yet."""


class Script:
    """Shell commands (or a tool's `Use`) for the model to run in turn, and then what it says.

    A step may be a function of the outputs so far that returns the command, or None to skip it.
    The response stays in flight for as long as that function takes.
    """

    def __init__(self, steps, say="ok"):
        self.cue = f"task-{uuid.uuid4().hex[:12]}"
        self.steps, self.say = list(steps), say
        self.outputs = []
        self.done = False
        self.call = None

    def wait(self):
        """The outputs, as the harness gave them to the model."""
        until(lambda: self.done, "the model to finish its script")
        return self.outputs

    def answer(self, request):
        if self.call:
            output = next((e.text for e in request.entries if e.call == self.call.id), None)
            if output is None:  # The harness dropped the response, and asks again.
                return self.call
            self.outputs.append(output)
            self.call = None
        while self.steps:
            step = self.steps.pop(0)
            if command := step(self.outputs) if callable(step) else step:
                key = f"call_{uuid.uuid4().hex[:20]}"
                is_tool = isinstance(command, Use)
                self.call = command._replace(id=key) if is_tool else Call(key, command)
                return self.call
        self.done = True
        return self.say


class Model:
    def __init__(self):
        self.requests = []
        """Those of the conversation. Side requests, as for a title, offer no tools."""
        self.notices = []
        """Each notice that reached the model, once."""
        self.read = []
        """The messages that it has read while following notices."""
        self.followed = []
        """A script for each notice that it followed."""
        self.failure = None
        """An HTTP status to answer with instead."""
        self.failure_body = None
        """The JSON to send with it,"""
        self.failure_headers = {}
        """and further headers."""
        self.failed = 0
        """How many requests have got it."""
        self.cuts_streams = False
        """Whether each answer ends after its first event."""
        self.respond = None
        """A function from a request to its answer, in place of scripts and notices."""
        self._following = False
        self._reply = None
        self._cued, self._started = [], []
        self._lock = threading.Lock()
        self._bind(0)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        """Without /v1."""
        self._serve()

    def _bind(self, port):
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler, bind_and_activate=False)
        self._server.model = self
        self._server.server_bind()

    def _serve(self):
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        self.is_connected = True

    def close(self):
        if self.is_connected:
            self._server.shutdown()
        self._server.server_close()

    def disconnect(self):
        """Refuse new connections until `reconnect`. The port stays ours."""
        self.close()
        self._bind(self._server.server_port)
        self.is_connected = False

    def reconnect(self):
        self._serve()

    def script(self, *steps, say="ok"):
        """It starts when its `cue` reaches the model."""
        self._cued.append(script := Script(steps, say))
        return script

    def run(self, session, *steps):
        """Prompt `session` to run these commands. Returns the last one's output."""
        script = self.script(*steps)
        session.prompt(script.cue)
        return script.wait()[-1]

    def follow_notices(self, reply=None):
        """From now on, run each notice's command, and send `reply` to whoever wrote last."""
        self._following, self._reply = True, reply

    def paused(self):
        """A context in which it answers nothing in the conversation."""
        return self._lock

    def wait_for(self, text):
        """The first request that brought `text`."""
        return until(lambda: next((r for r in self.requests if text in r.text), None), repr(text))

    def wait_for_notice(self, seq):
        start = f"[Parley #{seq} pending"
        return until(lambda: next((n for n in self.notices if n.startswith(start)), None), start)

    def wait_to_read(self, text):
        """The message with this body, once the model has read it by following a notice."""
        return until(lambda: next((m for m in self.read if m["text"] == text), None), repr(text))

    def answer(self, request):
        # For its newer models, Codex lists the tools in the input.
        listed = any(
            item.get("type") == "additional_tools" for item in request.body.get("input", [])
        )
        if not (listed or request.body.get("tools")):
            return "ok"
        self.requests.append(request)
        if self.respond:
            return self.respond(request)
        with self._lock:
            for notice in NOTICE.finditer(request.text):
                if notice[0] not in self.notices:
                    self.notices.append(notice[0])
                    if self._following:
                        self.followed.append(self._follow(notice))
                        self._started.append(self.followed[-1])
            for script in [script for script in self._cued if script.cue in request.text]:
                self._cued.remove(script)
                self._started.append(script)
            answer = "ok"
            while self._started and isinstance(answer, str):
                answer = self._started[0].answer(request)
                if self._started[0].done:
                    del self._started[0]
            return answer

    def _follow(self, notice):
        where = f"{notice['channel']} {notice['options']}"

        def receive(_):
            seen = self.read[-1]["seq"] if self.read else 0
            return f"parley recv {where} --last-seen {seen} --json"

        def reply(outputs):
            # Qwen Code puts a label before the first line.
            lines = re.findall(r"^(?:Output: )?(\{.*)", outputs[0], re.MULTILINE)
            messages = [each for each in map(json.loads, lines) if "from" in each]
            self.read += messages
            if messages and self._reply:
                to = messages[-1]["from"]
                return f"parley send {where} --to {to} -m {shlex.quote(self._reply)}"
            return None

        return Script([receive, reply])


class _Handler(BaseHTTPRequestHandler):
    timeout = TIMEOUT

    def do_POST(self):
        model = self.server.model
        content = self.rfile.read(int(self.headers["Content-Length"]))
        protocol = BY_PATH.get(self.path.partition("?")[0])
        if protocol and (status := model.failure) and model.failure_body:
            model.failed += 1
            self._fail(status, json.dumps(model.failure_body).encode(), model.failure_headers)
            return
        if protocol is None or model.failure:
            self.send_error(model.failure or 404)
            return
        body = json.loads(content)
        answer = model.answer(Request(self.headers, body, list(protocol.entries(body))))
        events = protocol.events(answer, body, uuid.uuid4().hex)
        if model.cuts_streams:
            del events[1:]
        with suppress(ConnectionError):  # A harness may abandon a request.
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(f"{event}\n\n" for event in events).encode())

    def _fail(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
