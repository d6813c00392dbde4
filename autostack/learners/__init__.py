"""Encoders, base learners and meta-learners. Fitted ones are plain arrays, so they load anywhere."""
