"""The parts of `benchmarks.mutants`."""
