"""What is measured on a sample: the built-in scores, one in each file, and the signatures of near-duplicates."""
