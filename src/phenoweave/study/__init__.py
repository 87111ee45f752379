"""Runs the stages of a study, and keeps the run folder."""
