"""Reading a model as it answers, without changing it. The only part of the detector that needs torch."""
