"""Inference in numpy for every network and support vector machine that lungseg ships."""
