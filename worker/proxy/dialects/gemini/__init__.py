"""Gemini's generateContent. The translation library lacks it, so it is adapted to chat."""

from worker.proxy.dialects.gemini.wire import Gemini

__all__ = ["Gemini"]
