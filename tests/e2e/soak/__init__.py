"""The soak: a small fleet under random changes and faults, for a long time.

`fleet` is what runs, `faults` what befalls it, `levels` what must not grow, and `storm` the loop.
"""
