"""Works out which container each object is in, from the values of `contains=True` fields.

Those values are all that is sent or stored. So a new host, a new zone, a rollback and a recording
each find the same containers again, with no state of their own to carry.
"""
