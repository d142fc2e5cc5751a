"""One directory for each likelihood. registry.py lists them."""
