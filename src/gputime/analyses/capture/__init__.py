"""Is this capture complete? If not, why, and what can be done about it?"""
