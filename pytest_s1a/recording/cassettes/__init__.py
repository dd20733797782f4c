"""Recording and replay of the models' HTTP traffic."""
