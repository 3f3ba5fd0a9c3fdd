"""Someone else's Re-ID model as a model folder. Only a checkpoint needs PyTorch."""
