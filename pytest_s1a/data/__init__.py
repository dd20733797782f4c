"""Users' files in, plain records out."""
