"""Counts calls of `heartbeat_url`, set to /ping on the webhook server."""


def take_ping_count(hooks):
    pings = [request for request in hooks.requests if request[0] == "ping"]
    hooks.requests = [request for request in hooks.requests if request[0] != "ping"]
    return len(pings)
