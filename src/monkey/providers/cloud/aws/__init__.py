"""Amazon EC2 and S3."""
