"""The browser app's server: a client of the public API. The page that it serves is built from `web/`."""
