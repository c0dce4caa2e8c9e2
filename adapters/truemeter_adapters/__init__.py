"""The built-in adapters. They use only the public API of truemeter, as a plug-in does.

- `formats`: where a wire format keeps its counts.
- `requests`: what a request in that format can use at most.
- `providers`: what those counts mean at one provider, and its hosts. A gateway that only forwards goes here too.
- `layers`: what a framework, span or gateway does to the counts when it rewrites them.
- `listings`: which rate applies to a provider's model.
- `logs`: which lines of a program's log are calls.
"""
