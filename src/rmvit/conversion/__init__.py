"""File and directory conversion: task planning, execution and the batch manifest."""
