"""Reading video: its frames, their writing, and its sound."""
