"""Rows, statistics, the gate and thresholds. It returns data, never text."""
