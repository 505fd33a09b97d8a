"""How the shipped models are made. This package is not installed with the product."""
