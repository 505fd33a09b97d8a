"""What the Slicer modules share. Only this package of the library imports Slicer, and it runs only inside Slicer.

Functions on nodes are snake_case, like the library. Classes that panels are built from are camelCase, like Slicer.
``module`` and ``panel`` are imported while Slicer starts, so they must not load numpy, SciPy or SimpleITK.
"""
