"""Python candidates and `live` tools, each in child processes that can be killed."""
