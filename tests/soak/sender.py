"""One sending process: an order per line in, its seq and each doubt on the way out."""

import json
import subprocess
import sys
import time

from parley_client import Channel, ParleyError
from parley_client.api.session import IN_DOUBT

_RETRY_PAUSE = 0.1
# Then it connects anew, so that the daemon sees connections come and go.
_SENDS_PER_CONNECTION = 50


def by_command(role, channel, to, key, text):
    command = ["parley", "--json", "send", channel, "--as", role, "--to", ",".join(to), "--id", key]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        error = json.loads(done.stderr.splitlines()[-1])
        raise ParleyError(error["code"], error["error"])
    return json.loads(done.stdout)["seq"]


def main(role, means):
    channels = {}

    def by_library(role, channel, to, key, text):
        if channel not in channels:
            channels[channel] = Channel(channel, role)
        return channels[channel].send(text, to=to, id=key)

    send = by_command if means == "command" else by_library
    for count, line in enumerate(sys.stdin, 1):
        while True:
            try:
                print(send(role, *json.loads(line)), flush=True)
                break
            except ParleyError as error:
                if error.code not in IN_DOUBT:
                    raise
                print(error.code, flush=True)
                time.sleep(_RETRY_PAUSE)
        if count % _SENDS_PER_CONNECTION == 0:
            for channel in channels.values():
                channel.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
