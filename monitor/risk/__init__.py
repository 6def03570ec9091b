"""The risk rule, as pure functions: scores and a time in, assessments out."""
