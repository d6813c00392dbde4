"""Encoders and generated features, each fitted on one fold's training rows."""
