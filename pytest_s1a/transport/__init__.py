"""HTTP to models: retries, prices, the cost limit and cassettes."""
