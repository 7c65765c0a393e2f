"""The five workers and the command line. Private: users import `antumbra`."""
