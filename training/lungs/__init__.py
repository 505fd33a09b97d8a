"""Training the shape model and the network of the lungs."""
