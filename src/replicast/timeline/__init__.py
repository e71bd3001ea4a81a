"""Clock synchronization, inputs, interpolation, prediction and lag compensation.

A client works with three times at once. The objects that it owns are *predicted*, ahead of the
server. The state that has *arrived* is half a round trip behind the server. Other objects are
*drawn* a little behind that, so that there is nearly always a later state to interpolate towards.
"""
