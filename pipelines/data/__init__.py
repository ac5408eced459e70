"""Tables in and out, public sets, and the audit of a set."""
