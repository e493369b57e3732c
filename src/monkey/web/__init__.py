"""The dashboard and `/metrics`. The core loads this by name, and only once `monkey web` has asked for it.

Its routes are given the same parts as the API's, behind a guard of their own. An error becomes a page that says why.
"""
