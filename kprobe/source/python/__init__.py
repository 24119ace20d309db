"""Follow a Python file from its import to `ModelNew.forward` on abstract values, without running any of it."""
