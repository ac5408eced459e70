"""Judges a stream as it arrives. `hatesift watch` and the WebSocket both call this."""
