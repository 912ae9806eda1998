"""The command line. A verb imports what is heavy inside its command, so that help answers at once."""
