name: ddp
project_name: examples

resources:
  nodes: 2 # Monkey tells torchrun how many there are, which one this is and where to meet

run:
  env_type: pip
  env_file: requirements.txt

# Rank 0's copy is the checkpoint, and every member gets it back after an interruption.
persist:
  - saved
