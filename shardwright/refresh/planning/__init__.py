"""From the rows and what earlier runs left to the work that remains."""
