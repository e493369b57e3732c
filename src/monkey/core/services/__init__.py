"""What users ask of the core, and what it does for them unasked.

Routes and the dashboard call these to submit, steer, rerun, wait and clean up. A refusal raises MonkeyError, with the
cause and the next step. The notifier and the parts in `disk` run in the background, log a failure and try again.
"""
