"""Questions and answers, and the models that turn one into the other."""
