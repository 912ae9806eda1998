"""The estimators. They never read files, print or plot."""
