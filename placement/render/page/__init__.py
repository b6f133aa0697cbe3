"""The data behind the page's views. The page's scripts only lay it out and draw it."""
