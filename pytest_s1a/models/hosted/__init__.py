"""Models behind HTTP, a file for each kind: where it is, what it is sent, and how its reply is read."""
