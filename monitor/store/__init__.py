"""The tables and every query.

Writers lock a user's row before any other row of that user, and users in order of id, so they cannot deadlock.
"""
