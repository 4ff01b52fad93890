"""Starts a contract from a service's OpenAPI document, and checks a contract against one.

`parsing` turns the file into JSON values and `document` finds the operations in them. `importing` makes a tool of each,
with `selection`, `names`, `arguments`, `encodings` and `schemas`, and `writing` lays the contract out. `auditing`
stands alone.
"""

from worlddoor.openapi.auditing import audit
from worlddoor.openapi.importing import Imported, import_contract

__all__ = ["Imported", "audit", "import_contract"]
