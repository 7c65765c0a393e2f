"""Records a production agent, and lets the same tools answer from the gateway in a simulation."""
