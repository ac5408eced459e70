"""The opt-in store of posts for moderators, and the corrections that come of it."""
