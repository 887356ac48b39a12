"""The lane's git plumbing. It knows nothing of the queue or its records."""
