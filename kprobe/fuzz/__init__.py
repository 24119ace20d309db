"""Make and shrink cases from a reference alone."""
