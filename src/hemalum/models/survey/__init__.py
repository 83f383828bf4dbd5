"""The survey's small networks: what covers the glass, the stain and the lamp, and the scale."""
