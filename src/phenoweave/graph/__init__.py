"""Knowledge graphs: reading and merging them, linking codes to their nodes, and similarity between nodes."""
