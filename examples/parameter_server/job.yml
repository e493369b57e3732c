name: spirals
project_name: examples

engine: ray # Monkey starts a cluster over the nodes, and brings `monkey.train` to each
resources:
  nodes: 2
  cpus: 2

run:
  env_type: pip
  env_file: requirements.txt

# The server's checkpoints. With them, the whole job resumes after a preemption.
persist:
  - saved
