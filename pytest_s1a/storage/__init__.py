"""Baselines and job folders, with their schemas."""
