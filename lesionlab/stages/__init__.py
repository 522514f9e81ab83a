"""What each kind of stage does: a module with `run(work, machine)`, named after the kind.

These modules and what they import are part of their stages' keys, so they hold nothing about
logging, progress or devices.
"""
