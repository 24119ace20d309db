"""Follow a Python file from its import to its model's `forward` on abstract values, without running any of it."""
