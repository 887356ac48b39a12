__version__ = "0.1.0"

# Over PARLEY_SOCKET, versions that share this number work together. docs/rpc.md says when it rises.
PROTOCOL = 1
