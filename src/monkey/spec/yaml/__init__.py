"""Reading the YAML files that users write, so that each mistake is reported with its line and a remedy.

Importing the parser is slow, so a submit comes here only when job.yml has changed.
"""
