"""Making a destination agree with its recipe."""
