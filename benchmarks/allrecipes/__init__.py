"""A recipe search in a real browser."""
