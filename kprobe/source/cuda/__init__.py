"""C++ and CUDA text, read into functions, variables and the facts that rules ask about."""
