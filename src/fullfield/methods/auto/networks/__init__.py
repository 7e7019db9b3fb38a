"""Training the network experts, and what they share with their training."""
