"""What a user can say of a job, as typed values, and the reader of job.yml."""
