"""What is computed from models and their predictions."""
