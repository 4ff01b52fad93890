"""A contract's rules: limits on a call's arguments, on what must come before it, and on how often it may be made.

`policy` judges a call, and is the place to start. `reading` says what is sure about its arguments. What depends on
other calls is left to the store, as `claims` on counters whose keys come from `keys`. `wording` says a rule in English.
"""
