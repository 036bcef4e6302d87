"""Another machine, reached through the system's ssh. docs/remote.md describes it for users."""
