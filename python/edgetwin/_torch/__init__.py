"""PyTorch modules as the federation's model. Only a run that has one imports this."""
