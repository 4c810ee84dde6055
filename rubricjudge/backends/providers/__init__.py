"""What we know of each provider: its prices, and how it caches, counts and rejects."""
