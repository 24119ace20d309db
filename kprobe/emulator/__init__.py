"""The runtime that runs CUDA on the CPU, and its sanitizer."""
