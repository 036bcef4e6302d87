"""The graphs behind `epforge.models.decoder`, in a module for each exporter."""
