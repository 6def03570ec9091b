"""Gets every alert to a person: routing, escalation, the digest, and delivery from the outbox."""
