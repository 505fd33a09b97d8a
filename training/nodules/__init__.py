"""Training the shipped outline and suspicion models."""
