"""Where files are kept and for how long: `rm`, `gc`, tidying unasked, and second copies of large outputs.

Nothing is freed that a stored job still names. A site that cannot be reached is passed over, with the reason.
"""
