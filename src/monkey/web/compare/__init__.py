"""What the page of a sweep or a selection shows, and its exports.

Every number comes from `core/results/tables/`, as it does for `monkey compare` and `monkey plot`. This package only
turns an address into their options, applies the page's filters, and lays the answer out.
"""
