"""The `afpose` command, with a module for each subcommand."""
