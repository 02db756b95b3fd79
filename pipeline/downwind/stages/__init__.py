"""The flow of a study, and the functions behind the commands."""
