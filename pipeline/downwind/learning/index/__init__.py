"""The weather index: one model for all stations, fitted to patches of cells."""
