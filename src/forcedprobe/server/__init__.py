"""A detector in front of a server that speaks OpenAI's protocol."""
