"""Running compiled graphs: executables, their reports, jobs and process-wide settings."""
