"""How a method and a path become a tool's action. `actions` has the rule, over the `routes` and `paths`."""
