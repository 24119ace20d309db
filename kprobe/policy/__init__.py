"""What counts as proof, and what as enough evidence. Pure functions: no torch, no process and no clock."""
