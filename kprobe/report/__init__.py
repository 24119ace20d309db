"""One renderer to a format."""
