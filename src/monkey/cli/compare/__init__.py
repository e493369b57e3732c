"""These commands set jobs side by side, draw their curves, and go back to what one of them ran."""
