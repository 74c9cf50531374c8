"""Recorded calls as a conversation, and its exports."""
