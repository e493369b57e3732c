"""What every cloud has in common: making machines, ending them, the bucket, and what it all costs."""
