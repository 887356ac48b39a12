"""The recipients. None looks for mail by itself: it is told of it, or it is blocked in a wait."""

import os
import re
import time
from collections import Counter
from unittest import mock

from parley_client import Channel, ParleyError
from tests.support import json_lines
from tests.wake.agents import Claude, Pi, parse


class Reader:
    def __init__(self, world, channel, role, route):
        self.world, self.channel, self.role, self.route = world, channel, role, route
        self.shown = []
        self.notices = Counter()
        self.join()

    @property
    def last_seen(self):
        return self.shown[-1][0] if self.shown else 0

    def open(self):
        with mock.patch.dict(os.environ, PARLEY_DAEMON=self.route):
            return Channel(self.channel, self.role)

    def run(self):
        while True:
            try:
                self.shown += self.next_messages()
            except ParleyError as error:
                if error.code != "daemon_unavailable":
                    raise
                time.sleep(0.1)


class Waiter(Reader):
    def join(self):
        self.seat = self.open()
        self.seat.join()

    def next_messages(self):
        return [(each.seq, each.text) for each in self.seat.wait(self.last_seen)]


class WaitingCommand(Reader):
    def join(self):
        self.world.join(self.role, channel=self.channel)

    def next_messages(self):
        command = ("recv", self.channel, "--as", self.role, "--last-seen", self.last_seen)
        process = self.world.start(*command, "--wait", "--json").process
        out, err = process.communicate()
        assert process.returncode == 0, err
        return [(each["seq"], each["text"]) for each in json_lines(out.decode())]


class ClaudeAgent(Reader):
    harness = Claude

    def join(self):
        self.agent = self.harness(self.world, self.role)
        self.agent.join(self.role, channel=self.channel)
        self.seat = self.open()

    def next_messages(self):
        _, _, attempt = parse(self.agent.notices.get())
        self.notices["first" if attempt == 1 else "repeated"] += 1
        return [(each.seq, each.text) for each in self.seat.receive(self.last_seen)]


class PiAgent(ClaudeAgent):
    harness = Pi


class ForgetfulAgent(ClaudeAgent):
    """Runs the command as an agent does that has lost its context, and sometimes to a full disk.

    It goes by the read position in the notice alone. So it loses whatever counts as read without
    having been shown, and never sees what raises no notice.
    """

    def next_messages(self):
        text = self.agent.notices.get()
        self.notices["first" if parse(text)[2] == 1 else "repeated"] += 1
        last_seen = re.search(r"or (\d+)>", text)[1]
        command = ("recv", self.channel, "--last-seen", last_seen, "--json")
        if self.notices["first"] % 20 == 1 and parse(text)[2] == 1:
            with open("/dev/full", "wb") as full:
                if self.agent.run(*command, stdout=full, code=None).code:
                    self.notices["with a failed output"] += 1
            return []
        found = self.agent.run(*command).json
        return [(each["seq"], each["text"]) for each in found if each["seq"] > self.last_seen]
