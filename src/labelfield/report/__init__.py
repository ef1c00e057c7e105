"""Self-contained HTML pages: how well a model does, and what it learned."""
