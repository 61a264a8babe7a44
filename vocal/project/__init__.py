"""The DVC project: its parameters, profiles, checks and studies."""
