"""Reading sound: its speech and its tone."""
