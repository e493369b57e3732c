"""The dashboard and `/metrics`. The core loads this by name, and only once `monkey web` has asked for it."""
