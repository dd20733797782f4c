"""What a benchmark wraps around the calls of its models: cassettes, the clock and the cost limit."""
