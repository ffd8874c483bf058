"""Limits and rates across replicas: each one leases allotments of a gate, through a bulletin.

## Limits across replicas

A tenant's or a throttle's `limit` and `rate` hold for all replicas together. Each replica leases a
part, and gives back what it has not used for 2 s. When replicas want more than there is, they get
equal shares. What cannot be divided, such as `limit=1`, goes round in turns of about 250 ms. Order
and `priority` apply within each replica.

When a replica cannot know what the others use, its runs wait:

- After a limit is set or lowered, running runs go on, and nothing starts until there is room. A new
  rate counts from the edit.
- A replica that stops frees its slots at once. Its starts count for one more window, so a restart
  does not reset a rate.
- A replica that dies or is cut off keeps its slots for as long as its runs may be going, and its
  part of a rate for one window more. So a shorter `outage` frees them sooner.
- A tenant whose settings change while a replica is away gets no new slots until that replica is
  back or gone. A change of the defaults does that to every tenant with a limit.
- After the server restarts or fails over, no replica's part grows until all have reported again or
  are gone.

A server that has lost commits does not know of a replica that joined in the lost time, until that
one reconnects. It has also forgotten the starts of a replica that has gone. A limit or a rate may
be passed meanwhile.
"""
