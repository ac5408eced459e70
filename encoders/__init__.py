"""Readers and encoders for each modality, and the runtime that they run on."""
