"""A sweep as values: its options, the points that it tries, how they fill a command, and which result is best.

The client plans a sweep with these, and the core runs and ranks it with them. Wrong input raises UsageError.
"""
