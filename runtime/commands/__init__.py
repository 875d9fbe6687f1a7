"""The board's commands. Each module defines one click `command`, and imports its library code only when it runs."""
