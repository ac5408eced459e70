"""What batch verdicts say over time, by group and by author."""
