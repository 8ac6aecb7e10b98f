"""Where an artifact runs. A device only moves files and runs a command."""
