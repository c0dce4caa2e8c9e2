"""One reader for each wire format. A reader says where the counters are; a provider says what they mean."""
