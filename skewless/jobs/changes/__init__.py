"""Jobs that change a live state: `apply`, `rollback`, `gc` and `forget`."""
