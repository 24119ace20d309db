"""Read a file into Python and CUDA trees, with a map back to its lines."""
