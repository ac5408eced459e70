"""Posts, verdicts, recipes and the other types that every folder shares."""
