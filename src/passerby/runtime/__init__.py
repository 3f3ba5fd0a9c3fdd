"""Running an exported model, without PyTorch."""
