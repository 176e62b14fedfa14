"""What people read about a trained model: its card, its plots and its HTML training report."""
