"""Check a learner's own Value class. Start reading at check.py."""
