"""The functions of the regression loop."""
