"""The stages that take providers from source to proof. `pipeline` puts them in order."""
