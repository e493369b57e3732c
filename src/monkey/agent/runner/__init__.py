"""The process that supervises one member, from its start to its results."""
