"""The actors that compute gradients, and the one that evaluates."""
