"""Workers compute gradients, and their pool replaces any that dies. The evaluator scores a model."""
