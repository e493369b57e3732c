"""Who may use the core, and what each caller may do."""
