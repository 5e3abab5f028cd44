"""Work in processes of its own, for the app and batches."""
