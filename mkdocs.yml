# `make docs` builds the manual with Zensical, which reads this file.
site_name: Monkey
site_description: A job runner for ML research
use_directory_urls: false
extra_css: [site.css]

theme:
  font: false  # the default fonts would be fetched from Google
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # anchors as on GitHub

nav:
  - Home: index.md
  - Getting started:
      - getting-started/install.md
      - getting-started/quick-start.md
      - getting-started/first-sweep.md
  - How-to guides:
      - Run a job:
          - guides/jobs/project.md
          - guides/jobs/data.md
          - guides/jobs/environments.md
          - guides/jobs/containers.md
          - guides/jobs/cpus-and-gpus.md
          - guides/jobs/sharing-and-use.md
          - guides/jobs/results.md
          - guides/jobs/steering.md
          - guides/jobs/resuming.md
      - Work at a terminal:
          - guides/jobs/debugging.md
          - guides/jobs/shells.md
          - guides/jobs/ports.md
      - Run experiments:
          - guides/experiments/sweeps.md
          - guides/experiments/tables-and-figures.md
          - guides/experiments/growing.md
          - guides/experiments/pipelines.md
          - guides/experiments/metrics.md
          - guides/experiments/dashboard.md
          - guides/experiments/reruns.md
      - Use other machines:
          - guides/machines/ssh.md
          - guides/machines/slurm.md
          - guides/machines/batch-scripts.md
          - guides/machines/kubernetes.md
          - guides/machines/clouds.md
          - guides/machines/aws.md
          - guides/machines/gcp.md
          - guides/machines/gke.md
          - guides/machines/clusters.md
          - guides/machines/writing-a-provider.md
      - Distribute training:
          - guides/distributed/gangs.md
          - guides/distributed/ray.md
          - guides/distributed/training.md
          - guides/distributed/study.md
      - Look after Monkey:
          - guides/admin/core.md
          - guides/admin/team.md
          - guides/admin/storage.md
          - guides/admin/backup.md
          - guides/admin/database.md
          - guides/admin/monitoring.md
  - Reference:
      - reference/commands.md
      - reference/job-yml.md
      - reference/providers-yml.md
      - reference/cluster-yml.md
      - reference/values.md
      - reference/jobs.md
      - reference/json.md
      - reference/variables.md
      - reference/python-api.md
      - reference/training.md
      - reference/metric-formats.md
      - reference/limits.md
      - reference/stored-formats.md
  - How it works:
      - architecture.md
      - how-it-works/checkpoints.md
      - how-it-works/shared-file-systems.md
      - how-it-works/training.md
      - performance.md
      - how-it-works/testing.md
  - troubleshooting.md
  - glossary.md
