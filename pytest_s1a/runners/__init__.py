"""Each runner makes Episodes."""
