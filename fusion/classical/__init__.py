"""Models over counts of words, stored and run as plain arrays."""
