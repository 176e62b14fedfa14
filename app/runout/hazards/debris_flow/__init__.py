"""How much a debris flow carries."""
