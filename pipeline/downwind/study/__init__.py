"""The study file: its schema and the recipes."""
