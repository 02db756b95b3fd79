"""The synthetic world behind `downwind demo`."""
