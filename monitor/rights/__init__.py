"""Participants' rights: to pause, to withdraw, to see their data and to have it erased."""
