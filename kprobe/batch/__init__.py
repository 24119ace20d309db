"""Schedule many candidates over judge processes."""
