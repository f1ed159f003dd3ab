"""An ordinary Flower app, which knows nothing of edgetwin."""
