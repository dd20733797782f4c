"""Results for readers: the terminal, Markdown, JSON and HTML."""
