"""Learns lessons for a chat model: worked examples, and then notes."""
