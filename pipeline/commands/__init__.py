"""The commands beyond the board's. Each module defines one click `command`, and imports its job only when it runs."""
