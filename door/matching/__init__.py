"""Whether a call has the arguments that a check asks about. The answer is yes, no or maybe.

`tree` makes one tree of a request's path values, query and body. `conditions` tests the value at a named place in it,
and `equality` says when two values are the same. `matcher` adds what could make that answer wrong: a part of the
request that was not read, or the wanted value in another place, which `misplaced` and `unlisted` look for.
"""
