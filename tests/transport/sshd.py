"""A real sshd on loopback, with its own keys. Whoever logs in gets the world's variables."""

import os
import shutil
import socket

import pytest

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
needs_openssh = pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH")

# As root, sshd insists on /run/sshd. Where that is missing, it gets a /run of its own.
PRIVATE_RUN = 'mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"'


class Sshd:
    """`config` is for ssh, which knows this server as `desk`."""

    def __init__(self, world, settings=""):
        self.world, self.keys = world, world.runtime
        for name in ("host", "user"):
            world.spawn("ssh-keygen", "-t", "ed25519", "-N", "", "-f", self.keys / name).finish()
        (self.keys / "known").write_text("* " + (self.keys / "host.pub").read_text())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.config = self.keys / "ssh_config"
        self.configure()
        self.start(settings)

    def configure(self, settings=""):
        self.config.write_text(
            f"{settings}\nHostName 127.0.0.1\nPort {self.port}\nIdentityFile {self.keys}/user\n"
            "BatchMode yes\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.keys}/known\nGlobalKnownHostsFile none\n"
        )

    def start(self, settings=""):
        # As on a real machine, only the user's profile has PATH and PARLEY_HOME.
        env = {k: v for k, v in self.world.env.items() if k not in ("PATH", "PARLEY_HOME")}
        variables = " ".join(f'"{k}={v}"' for k, v in (env | {"SHELL": "/bin/sh"}).items())
        (self.keys / "config").write_text(
            f"{settings}\nListenAddress 127.0.0.1:{self.port}\nHostKey {self.keys}/host\n"
            f"AuthorizedKeysFile {self.keys}/user.pub\nAuthenticationMethods publickey\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            f"StreamLocalBindUnlink yes\nSetEnv {variables}\n"
        )
        command = [SSHD, "-D", "-e", "-f", self.keys / "config"]
        if os.getuid() == 0 and not os.path.isdir("/run/sshd"):
            command = ["unshare", "--mount", "sh", "-c", PRIVATE_RUN, "sh", *command]
        self.process = self.world.spawn(*command).process
        said = self.process.stderr.readline()
        assert b"Server listening" in said, said

    def stop(self):
        """Connections that are open stay so."""
        self.process.kill()
        self.process.wait()
