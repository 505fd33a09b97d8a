"""The five lobes, between fissures that a model places and the scan refines."""
