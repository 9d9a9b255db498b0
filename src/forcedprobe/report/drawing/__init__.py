"""Charts as plain data, and their three outlets: the page, PNG and PDF files, and a notebook."""
