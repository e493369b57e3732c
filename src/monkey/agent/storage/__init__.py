"""Snapshots: listing and storing files, laying them out again, and moving them between stores."""
