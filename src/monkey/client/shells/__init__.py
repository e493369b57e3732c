"""The client's part of `monkey shell`: asking for one, and sending it the project's edits."""
