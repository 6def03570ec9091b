"""Keeps every enrolled person's posts current: from the platforms' APIs, and from the inbox."""
