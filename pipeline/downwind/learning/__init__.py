"""From station series and observations to fitted models."""
