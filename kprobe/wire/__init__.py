"""Plain-data messages between processes."""
