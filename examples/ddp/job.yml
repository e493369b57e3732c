name: ddp
project_name: examples

resources:
  nodes: 2 # Monkey tells torchrun how many there are, which one this is and where to meet

run:
  env_type: pip
  env_file: requirements.txt

# Only this folder is restored after an interruption. Every member gets what rank 0 saved there.
persist:
  - saved
