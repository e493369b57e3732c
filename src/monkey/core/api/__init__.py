"""The HTTP API that clients speak.

A route parses its request, calls the parts that it names with `Given`, and returns a view. It is for admins unless
it is marked `for_everyone`. `app.py` turns an error into a status and a message.
"""
