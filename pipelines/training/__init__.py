"""Splitting, batching and fitting, alone or on Ray Train."""
