"""Small things that every part of Monkey uses: errors, the home's paths, units and tables."""
