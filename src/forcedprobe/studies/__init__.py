"""Two questions that the paper leaves open: is it about facts, and does it detect the model's own errors?"""
