"""`s1a proxy`: the router as a server in front of the chat provider."""
