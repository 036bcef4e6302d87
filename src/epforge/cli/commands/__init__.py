"""One module for each command. Its docstring is its line of help, and `main(argv)` runs it."""
