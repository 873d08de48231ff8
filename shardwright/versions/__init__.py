"""What is done with the versions of a dataset that exists."""
