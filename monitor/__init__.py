"""Ranks consenting people's Reddit and Weibo posts for human review of depression and suicide risk."""
