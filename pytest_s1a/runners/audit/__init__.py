"""The audit: `survey` reads the logs, `learning` fits heads, `judging` asks the router, and `runner` joins them."""
