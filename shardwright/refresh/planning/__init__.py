"""From the rows and what earlier runs left to the work that remains.

It owns these tables, whose columns their modules state: `rows`, `previous`, `estimated`, `state`, `scored`,
`near_copies` and `tasks`.
"""
