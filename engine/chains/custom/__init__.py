"""A user's own chain: frozen, compiled, and watched for steps that do not work."""
