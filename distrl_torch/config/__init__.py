"""From the files in `conf/` and the user's keys to a validated `AgentConfig`."""
