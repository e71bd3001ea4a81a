"""Recordings, which store what a sender would send to a viewer that sees all and loses nothing."""
