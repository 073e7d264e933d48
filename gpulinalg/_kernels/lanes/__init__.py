"""CPU twins that work on several problems at once, one in each slot of a SIMD vector.

A twin reads like scalar code for one problem, so its factorisations are vectorised too. code.py has the rules.
"""
