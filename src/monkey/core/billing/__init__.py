"""What jobs cost, and the budgets that stop them."""
