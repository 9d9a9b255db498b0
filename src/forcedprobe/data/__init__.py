"""Queries: reading them, tokenizing them and auditing them."""
