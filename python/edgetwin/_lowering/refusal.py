"""The answer that a module stays in PyTorch."""


class NotLowered(Exception):
    """Its message is the reason, as a clause about the module."""
