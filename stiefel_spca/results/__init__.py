"""A result as people read it: summaries, labelled frames and figures."""
