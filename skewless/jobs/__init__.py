"""What people launch: the command line, replay and the demo."""
