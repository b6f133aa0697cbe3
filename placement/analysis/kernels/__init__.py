"""ORT's final graph, joined to the user's file. There is one way for each kind of evidence.

saved.py   ORT saved its final graph.
split.py   It could not, because a provider compiled engines; their members are known.
listed.py  There is only a list of kernel names.
"""
