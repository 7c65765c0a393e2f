"""The parts of the chaos run: the traffic, the processes that suffer, and the check at the end."""
