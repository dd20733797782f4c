"""The browser front."""
