"""Monte Carlo propagation of uncertain inputs, and sensitivity analysis, for any task and model."""
