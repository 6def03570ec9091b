"""Alerts: opening and updating them, case work, and exports."""
