"""Finds an agent's bugs by breaking the calls of a scenario that it passes.

A *target* is one call that the agent makes, and a *harm* is one way to break it. A *guard* is a check that must hold
whatever breaks, unlike most of a scenario's own. A *symptom* is something that one trial shows to be wrong. It becomes
a *finding* once it has come again, and has not come without the harm.

Start with `search`, which says what to play next. It reads trials as `runs`, chooses with `targets` and `harms`, and
judges with `guards` and `symptoms`. `schedule` spends the budget. `wording`, `account` and `saving` tell the outcome.
Only `playing` starts a trial, and only `saving` writes a file.
"""
