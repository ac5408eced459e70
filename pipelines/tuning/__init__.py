"""The parts of a study: its space, its trials, the actors that run them, and its record in MLflow."""
