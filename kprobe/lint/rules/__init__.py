"""One rule to a file. The file's name gives its code and name, and its docstring is its documentation."""
