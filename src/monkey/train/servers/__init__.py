"""The parameter server has several forms. The driver uses each through a `Service`, which replaces one that dies."""
