"""Array kernels for Plackett–Luce rankings.

Candidate lists are ragged: list j holds `scores[offsets[j]:offsets[j + 1]]`, which are finite
log-odds of any size. `lists[n]` gives each request's list, and requests may share one.
`shown[n, slots]` holds indexes into `scores`, inside the request's list and without repeats. Every
list has at least `slots` items. Callers validate all this: compiled code checks no bounds.
"""
