"""A model behind HTTP: answers for a control system, and a page for an operator."""
