"""Travels to the sandbox as source text, and stands in there for the other tools."""
