"""The crash walk: each workflow is killed at its 1st, 2nd, ... commit boundary, and must recover.

`gate` does the killing, `stage` brings syncd back, `workflows` and `upkeep` say what is done and
what must hold afterwards, and `walk` goes through them.
"""
