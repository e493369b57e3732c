"""What jobs cost, and the budgets that stop them.

`CostTracker` bills running jobs, and `spending` settles a job's terms as it is submitted or resumed. Prices come from
each provider's `Provisioner`. A job whose cloud does not answer is accepted all the same, and waits with the reason.
"""
