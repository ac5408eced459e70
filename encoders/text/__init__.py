"""Normalising, windowing and encoding words, whether typed, written or spoken."""
