"""Whether the service is well, and who hears when it is not."""
