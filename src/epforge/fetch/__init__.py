"""Pinned downloads, the cache that keeps them, and offline bundles."""
