"""The browser page for viewing, labelling and training, and its local server."""
