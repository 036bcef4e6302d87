"""Where a built library runs: its environment, its Python and its child process."""
