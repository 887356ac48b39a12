import sys

# The fixtures lie where Linux keeps settings, state and services.
collect_ignore_glob = [] if sys.platform == "linux" else ["*"]
