"""A user's own model: its file, its inputs, and its graph as a provider is offered it."""
