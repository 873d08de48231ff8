"""From the sources to rows, each with its key and the stamps of its files."""
