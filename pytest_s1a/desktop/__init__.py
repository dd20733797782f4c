"""Windows read through the accessibility tree, and what a model is shown of them."""
