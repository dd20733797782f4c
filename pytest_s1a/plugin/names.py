"""What the entry point shares with the modules that it doesn't import until they are needed."""

SESSION_PLUGIN = "s1a-session"
SHARED_CHANNEL = "s1a_shared"  # in a worker's input
STOPPED = "s1a can't go on"
