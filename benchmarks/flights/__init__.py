"""A flight search in a real browser."""
