"""Users' code: finding it, recognising it again and sending it to workers."""
