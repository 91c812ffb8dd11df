"""SAEN-BGS."""
