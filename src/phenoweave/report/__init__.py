"""HTML and charts, made only from what has passed the disclosure gate."""
