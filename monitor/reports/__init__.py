"""The nightly report, and the templates and charts that it shares with the web pages."""
