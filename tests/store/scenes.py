"""Operations to interrupt, each with the channel that it finds and what it must leave."""

import os
from types import SimpleNamespace

from parley_client.operations import membership, pruning, sending, tasks
from tests.store import dotnet
from tests.store.local import Local, line


def channel(home):
    """As a new process finds it."""
    store = home / "store"
    return Local(SimpleNamespace(store=store, channels=store / "channels"))


class Scene:
    """`history` messages are confirmed before the step. Message N has the text mN and the id kN."""

    history = 3
    roles = ("a", "b")
    """Those that joined before the step."""
    holders = (("a", "a"), ("b", "b"))
    """Roles and their sessions, after the step."""

    def __init__(self, history=None):
        self.history = self.history if history is None else history
        self.before = [(n, f"m{n}") for n in range(1, self.history + 1)]
        self.after = self.before

    def prepare(self, c):
        for role in self.roles:
            c.join(role)
        # Only the last few are sent, since that is slow. They make the others durable.
        for seq, text in self.before:
            if seq > self.history - 2 or seq == 64:
                assert c.send(text, id=f"k{seq}") == seq
                c.recv(last_seen=seq - 1)
            else:
                c.append(line(text, seq=seq, id=f"k{seq}"))

    def may_hold(self):
        """The logs that an interrupted step may leave."""
        return [self.before, self.after]

    def repeatable(self):
        """The plain messages from a, which can be sent again by their ids."""
        return self.after

    def highest_seq(self):
        return max(self.history, len(self.after))

    def check(self, c, log):
        """What must agree with the log."""
        if member := c.members().get("a"):
            assert member["messageCount"] == len(log)


class FirstJoin(Scene):
    history, roles, holders = 0, (), (("a", "a"),)

    def step(self, c):
        return c.join("a")["sid"] == "a"


class ForcedJoin(Scene):
    holders = (("a", "a"), ("b", "other"))

    def step(self, c):
        return c.join("b", "other", force=True)["sid"] == "other"


class Leave(Scene):
    holders = (("a", "a"),)

    def step(self, c):
        return c.do(membership.leave, role="b", sid="b", repeat=True)["sid"] == "b"


class Send(Scene):
    def __init__(self, history):
        super().__init__(history)
        self.after = [*self.before, (history + 1, f"m{history + 1}")]

    def step(self, c):
        seq, text = self.after[-1]
        return c.send(text, id=f"k{seq}", last_seen=self.history) == seq


class SendAfterDotnet(Send):
    """To a transcript whose name nobody has synced."""

    def prepare(self, c):
        for role in self.roles:
            c.join(role)
        for _, text in [*self.before, (0, "dropped")]:
            c.append(dotnet.message("a", "a", text, "b"))
        dotnet.drop(c.path)

    def may_hold(self):
        return [[], self.before, self.after]

    def repeatable(self):
        return self.after[-1:]


class Recv(Scene):
    def prepare(self, c):
        Scene(self.history - 1).prepare(c)
        c.send(f"m{self.history}", id=f"k{self.history}")

    def step(self, c):
        return c.recv() == self.before


class Drop(Scene):
    def __init__(self, history, seq):
        super().__init__(history)
        self.seq = seq
        self.after = [each for each in self.before if each[0] != seq]

    def step(self, c):
        return c.drop(self.seq)["seq"] == self.seq


class Prune(Scene):
    holders = ()

    def __init__(self, history):
        super().__init__(history)
        self.after = []

    def highest_seq(self):
        return 0

    def step(self, c):
        return c.do(pruning.prune, days=0) and not os.listdir(c.path.parent)


class TaskScene(Scene):
    """After the history, a offers a task, and gives b two that come after it."""

    states = ()
    """Of the three tasks after the step, each with its holder. None if it is not listed."""
    was = (("open", None), ("waiting", "b"), ("waiting", "b"))

    def __init__(self, history=1):
        super().__init__(history)
        self.task = history + 1
        self.before += enumerate(["First", "Second", "Third"], self.task)
        self.after = [*self.before, *enumerate(self.texts(), self.task + 3)]

    def texts(self):
        """Of the messages that the step adds."""
        raise NotImplementedError

    def prepare(self, c):
        Scene(self.history).prepare(c)
        address = {"to": ["b"]} if self.was[0][1] else {"broadcast": True}
        c.do(sending.send, role="a", sid="a", id="first", text="First", task=True, **address)
        for text in ("Second", "Third"):
            c.send(text, task=True, after=[self.task])

    def answer(self, c, **how):
        sent = c.do(sending.send, role="b", sid="b", id="step", text="Text", **how)
        return sent["seq"] == self.task + 3

    def repeatable(self):
        return self.before[: self.history]

    def highest_seq(self):
        return self.after[-1][0]

    def check(self, c, log):
        listed = {t["seq"]: (t["state"], t["holder"]) for t in c.do(tasks.tasks_list)["tasks"]}
        found = tuple(listed.get(self.task + n) for n in range(3))
        assert found == (self.states if log == self.after else self.was)


class Claim(TaskScene):
    states = (("claimed", "b"), ("waiting", "b"), ("waiting", "b"))

    def texts(self):
        return [f"[ack #{self.task}] Text"]

    def step(self, c):
        return self.answer(c, ack=self.task)


class Done(TaskScene):
    states = (None, ("claimed", "b"), ("claimed", "b"))

    def texts(self):
        ready = "Task #{} is ready: the tasks that it came after are done."
        return ["Text", ready.format(self.task + 1), ready.format(self.task + 2)]

    def step(self, c):
        return self.answer(c, done=self.task)


class Release(TaskScene):
    was, states = Claim.states, TaskScene.was

    def texts(self):
        return [f"Task #{self.task} is released from b. Any role may claim it."]

    def step(self, c):
        released = c.do(tasks.tasks_release, seq=self.task, role="a", sid="a", id="step")
        return released["seq"] == self.task + 3


class DropTask(TaskScene):
    was, states = Claim.states, (None, ("waiting", "b"), ("waiting", "b"))

    def __init__(self, history):
        super().__init__(history)
        self.told = self.after
        self.after = [each for each in self.told if each[0] != self.task]

    def texts(self):
        withdrawn = f"Task #{self.task} is withdrawn, so no work on it is needed."
        return [
            withdrawn,
            f"{withdrawn} You sent #{self.task + 1}, #{self.task + 2} to come after it. Such a "
            "task goes on waiting until you release it, which lets any role claim it, or drop it.",
        ]

    def may_hold(self):
        return [self.before, self.told[:-1], self.told, self.after]

    def step(self, c):
        return c.drop(self.task)["seq"] == self.task


SCENES = {
    "first join": FirstJoin(),
    "forced join": ForcedJoin(),
    "leave": Leave(),
    "first send": Send(0),
    "send": Send(3),
    "send that makes the index": Send(63),
    "send that extends the index": Send(127),
    "send after the .NET tool": SendAfterDotnet(3),
    "recv": Recv(),
    "recv that lengthens its cursor": Recv(10),
    "drop of the first": Drop(3, 1),
    "drop of the last": Drop(3, 3),
    "drop in the index": Drop(70, 30),
    "prune": Prune(70),
    "claim": Claim(),
    "done": Done(),
    "release": Release(),
    "drop of a task": DropTask(70),
}
