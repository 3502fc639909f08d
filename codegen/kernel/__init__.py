"""From a launch to a tree of statements, which both targets print."""
