"""What people write and set: the `contract` and its `seal`, a `scenario` and a `manifest`, read by `documents`."""
