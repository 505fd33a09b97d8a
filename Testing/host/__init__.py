"""Runs the Slicer modules without desktop Slicer: the real MRML libraries, with PySide6 standing in for Qt.

``pythonqt`` gives Qt the manners that it has in Slicer, ``ctk_widgets`` and ``mrml_widgets`` stand in for Slicer's own
widgets, ``gui`` installs them, ``application`` is ``slicer.app``, ``user`` clicks and looks, and ``fixtures``
hands all that to pytest.
A stand-in has only those members of the real class that Python can reach in Slicer and that a module here uses.
"""
