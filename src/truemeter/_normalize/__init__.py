"""A response in, a record out. `response.normalize` goes through these steps in order.

1. `options` checks what the caller says about the call.
2. `recognize` decides who wrote the payload and in which format. `measured` sorts the usage's fields into meters, and
   checks each count. `layered` opens a layer's payload, and `flat` takes the counts out of a log's line.
3. The adapter's `refine` adds what the fields cannot say.
4. `rules` checks the counts against each other, and `unknown` judges the numbers that no adapter knows.
5. `build` makes the record, with `parts` where the call holds separately billed work. `replayed` makes it free if
   a gateway answered from its own cache.

A record that was stored earlier goes through `stored` instead.

A quirk of one provider, format or layer belongs in its adapter, and never here.
"""
