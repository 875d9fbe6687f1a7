"""The command line, the recipes and the jobs that span the other packages."""
