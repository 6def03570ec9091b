"""The demo's invented cohort."""
