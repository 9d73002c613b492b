"""Wins that come by token, perhaps to another process than their request did."""
