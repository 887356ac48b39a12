"""Where a repository's lane keeps its records. Cheap to load, for callers that mostly find none."""

DIRECTORY = "parley-lane"
"""In the common git directory."""
QUEUE = "queue.json"
CHANNEL_PREFIX = "lane-"
ROLE = "lane"
"""The lane's own, on its channel."""
