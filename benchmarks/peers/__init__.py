"""The programs that are timed. Each is a process of its own, and imports only what its environment has."""
