"""From the sources to rows, each with its key and the stamps of its files.

It owns these tables, whose columns their modules state: `listed`, `identified` and `files`. In all of them, and in
planning's, `n` is a row's place in the listing.
"""
