"""The `epforge` command: its flags, its subcommands and its one error boundary."""
