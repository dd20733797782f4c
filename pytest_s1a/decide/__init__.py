"""The router: a chat request in, a chat reply out. It knows no framework and no pytest."""
