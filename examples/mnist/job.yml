name: mnist
project_name: examples

run:
  env_type: pip # built once, then cached
  env_file: requirements.txt

data:
  - path: data # filled by download_data.py

# Saved while the job runs and restored after an interruption; mnist.py resumes from what it finds here.
persist:
  - output
