from tests.support import WINDOWS

collect_ignore_glob = ["*"] if WINDOWS else []  # The stand-ins need a shell and Unix sockets.
