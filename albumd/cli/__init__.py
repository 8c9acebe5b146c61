"""The command line: it reads arguments, calls the library and prints the result."""
