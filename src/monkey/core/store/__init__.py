"""The only SQL, and the only way to change a job."""
