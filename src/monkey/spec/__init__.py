"""job.yml and providers.yml as typed values."""
