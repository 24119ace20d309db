"""Run the reference, compare, decide. Never imports a candidate."""
