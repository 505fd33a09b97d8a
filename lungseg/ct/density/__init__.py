"""Lung density: emphysema, gas trapping, high attenuation and aeration."""
