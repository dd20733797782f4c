"""Decision models that run in this process."""
