"""One way to call a provider: addresses and keys, retries, the ledger and prices."""
