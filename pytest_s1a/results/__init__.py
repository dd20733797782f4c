"""What follows from episodes: statistics, rows, the gate, job folders and reports."""
