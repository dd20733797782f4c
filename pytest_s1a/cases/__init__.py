"""Data files and labelled cases."""
