"""One module for each provider, named after it. The registry finds them here, with no list to edit."""
