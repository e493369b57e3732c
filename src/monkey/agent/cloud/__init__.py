"""What only a machine that Monkey made in a cloud does: use the bucket, and end itself."""
