"""The subcommands. Each imports the engine only when it runs."""
