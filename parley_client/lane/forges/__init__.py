"""The sites that host a remote and merge its pull requests: GitHub, Gitea and Forgejo."""
