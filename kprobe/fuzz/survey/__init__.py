"""Find out, from a few runs of a reference, what each of its random draws stands for."""
