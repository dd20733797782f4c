"""The browser runner."""
