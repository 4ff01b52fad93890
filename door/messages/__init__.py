"""What an HTTP message holds: its `headers`, its `bodies`, its `arguments`, and any `overrides` of its route."""
