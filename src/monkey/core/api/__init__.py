"""The HTTP API that clients speak. Routes parse, call the core and answer; they decide nothing themselves."""
