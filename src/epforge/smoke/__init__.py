"""Holds `plugin`, the part of the runtime layer that opens sessions, at its documented path."""
