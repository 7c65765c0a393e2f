"""The application layer, which the API and the pages both call."""
