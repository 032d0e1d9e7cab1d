"""The OIFITS reader and writer."""
