"""The meta-learners, which combine members' predictions."""
