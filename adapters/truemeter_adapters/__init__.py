"""The built-in adapters. They use only the public API of truemeter, as a plug-in does."""
