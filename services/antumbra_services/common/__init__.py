"""What the workers share beyond the library: settings, logging, HTTP plumbing and running jobs."""
