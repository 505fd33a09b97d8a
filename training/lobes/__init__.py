"""How the model of the lobes is made."""
