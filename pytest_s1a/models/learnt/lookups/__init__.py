"""A model of an agent's look-ups: which read-only tool comes next, and where its arguments stand."""
