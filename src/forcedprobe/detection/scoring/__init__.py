"""From a trace to a verdict, and fitting that. Nothing here needs torch."""
