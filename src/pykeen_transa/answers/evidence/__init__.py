"""Evidence from the graph: what is counted, and how it is weighed against TransA's distance."""
