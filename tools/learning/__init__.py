"""Trials of the learnt text model on a table of texts and labels."""
