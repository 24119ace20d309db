"""Sources to a loadable library, cached by content."""
