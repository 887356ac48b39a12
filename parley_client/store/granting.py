"""Whether `parley setup` has opened a store to the sandboxes, which its record tells."""

import json
import os


def record_path() -> str:
    import platformdirs  # Late: a command needs it only once a sandbox has refused a write.

    return os.path.join(platformdirs.user_state_dir("parley", False), "setup.json")


def is_granted(store_path: str) -> bool:
    try:
        with open(record_path(), "rb") as record:
            return json.dumps(store_path).encode() in record.read()
    except OSError:
        return False
