"""These commands change the course of jobs that have been submitted."""
