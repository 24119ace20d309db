"""All the code that shares a process with the candidate."""
