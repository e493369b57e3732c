"""The runner's `Recorder` gathers a job's metrics, from every source, into one stream that the core reads.

A source that can't be read costs a note, and never the job.
"""
