"""`nuvecgen tune`: finds tilings that beat the rules on the GPU at hand."""
