"""Import torch once, and fork judges and workers from there."""
