"""One file for each training set-up: its collation, its packing and its export."""
