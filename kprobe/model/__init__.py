"""Plain data that every layer shares, and its stored form."""
